"""Files that other tools read and write: label tables, features, annotations and exports."""
