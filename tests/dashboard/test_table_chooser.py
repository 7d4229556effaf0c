from tests.support.dashboard_archives import click, labelled, rerun, visit, words


def test_columns_are_chosen_before_anything_changes_and_the_table_is_undone(feature_archive):
    before = feature_archive.slides()
    app = click(visit(feature_archive, "archive"), "Add a label table")
    rerun(app.file_uploader[0].upload("t.csv", b"Nr;Befund\ns01;Adenom\nabsent;x\n"))
    assert labelled(app.button, "Apply labels").disabled
    assert list(app.dataframe[-1].value["Befund"]) == ["Adenom", "x"]
    rerun(labelled(app.selectbox, "Slide name").set_value("Nr"))
    rerun(labelled(app.selectbox, "Diagnosis").set_value("Befund"))
    assert f"It matches 1 of {len(before)} slides." in words(app)
    assert feature_archive.slides() == before
    click(app, "Apply labels")
    assert feature_archive.slide("s01").label == "Adenom"
    click(app, "Undo the last table")
    assert feature_archive.slides() == before
