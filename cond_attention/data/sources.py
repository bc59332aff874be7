"""Recognises what kind of data a config points to."""

import os
from pathlib import Path

from ml_collections import ConfigDict

from cond_attention.data import svhn
from cond_attention.data.archives import download
from cond_attention.data.label_table import read_table
from cond_attention.data.labelled_folder import assign_splits, find_table, folder_source
from cond_attention.data.records import Source, data_dir, digest
from cond_attention.data.rendered import rendered_source
from cond_attention.errors import InputError
from cond_attention.runtime.console import note
from cond_attention.storage.files import absolute


def open_source(data: ConfigDict, unseen: bool = False) -> Source:
    """`unseen` says that the model was trained on other data, so that no share need be held out."""
    if not data.path and data.rendered:
        return rendered_source(data.rendered)
    path = absolute(data.path) if data.path else _downloaded(data)
    if not path.exists():
        raise InputError(f"{path} does not exist; correct --config.data.path, or --data in eval.")
    if table := find_table(path):
        rows = read_table(table)
        if unseen and not any(row.split for row in rows):
            note(f"{table} is not the model's training data and gives no split: all of it is test.")
            return folder_source(table, rows, None)
        splits = assign_splits(table, rows, data.validation_share, data.test_share)
        return folder_source(table, rows, splits)
    if parts := svhn.find_parts(path):
        return svhn.svhn_source(parts, data.validation_share)
    if path.match("*_32x32.mat") or any(path.glob("*_32x32.mat")):
        raise InputError(
            f"{path} is SVHN format 2 (single digits); format 1 is needed: train.tar.gz and "
            "test.tar.gz, which hold whole photos and digitStruct.mat."
        )
    raise InputError(
        f"{path} holds no data set; give a folder with a labels.csv, or with SVHN's train and "
        "test folders or .tar.gz files."
    )


def labels_digest(path: str | os.PathLike[str]) -> str:
    """A hash of the rows of a labels.csv; empty for other kinds of data."""
    table = find_table(absolute(path)) if path and absolute(path).exists() else None
    return digest((row.file, row.text) for row in read_table(table)) if table else ""


def _downloaded(data: ConfigDict) -> Path:
    folder = data_dir() / "downloads" / f"svhn_{digest([data.url])}"
    missing = [name for part in svhn.PARTS if not (folder / (name := f"{part}.tar.gz")).exists()]
    if missing and not (data.url and data.download):
        fetch = ", fetch SVHN (non-commercial use) with --config.data.download=True" * bool(
            data.url
        )
        raise InputError(
            f"No data: give a folder with --config.data.path=FOLDER{fetch}, "
            "or try --config=demo, which needs none."
        )
    for name in missing:
        download(f"{data.url.rstrip('/')}/{name}", folder / name)
    return folder
