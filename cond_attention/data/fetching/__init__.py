"""Downloads and unpacks the archives of public data sets."""
