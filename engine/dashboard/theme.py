"""The dashboard's colours."""

QUERY = "#00e5ff"
"""Like the hits' outlines, a colour that H&E and DAB lack."""

ACCENT = "#8458d8"
HEAT = ("#30123b", "#2f7fed", "#1fd0b0", "#f3e11e", "#f2360c")
"""From least to most, in heat and attention maps."""

MANY_COLOURS = (
    *(ACCENT, "#12a594", "#f0883e", "#3e8ef0", "#e5548a", "#8fb339", "#c9a227", "#5bc0de"),
    *("#a0715a", "#8b8d98", "#d62728", "#2c7a3f", "#c7a6f5", "#3949ab", "#f7a6c4", "#7ee0b0"),
    *("#b5179e", "#f5d547", "#0b7285", "#ffb98a", "#8c2f39", "#a5c8ff", "#6b6e23", "#cbbfae"),
)

THEME = {
    "theme.baseFontSize": 15,
    "theme.baseRadius": "0.55rem",
    "theme.headingFontSizes": ["1.6rem", "1.25rem", "1.05rem", "1rem", "1rem", "1rem"],
    "theme.metricValueFontSize": "1.7rem",
    "theme.paddingTop": "0.75rem",
    "theme.paddingBottom": "1.5rem",
    "theme.chartCategoricalColors": list(MANY_COLOURS[:10]),
    "theme.light.primaryColor": "#7347c7",
    "theme.light.secondaryBackgroundColor": "#f3f1f8",
    "theme.light.textColor": "#24212e",
    "theme.dark.primaryColor": "#8d66dd",
    "theme.dark.backgroundColor": "#15141b",
    "theme.dark.secondaryBackgroundColor": "#24222e",
}
