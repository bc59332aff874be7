"""Builds the corpus of fonts and words for the `text` model's synthetic training images.

    python -m experiments.text_corpus FOLDER

The script downloads about 2 GB. It needs apt-get, dpkg-deb and npm, but not root.
docs/text.md describes the folder that it writes.
"""

import shutil
import sys
from pathlib import Path

from experiments.text_corpus.downloads import unpack_debian, unpack_google_fonts
from experiments.text_corpus.fonts import gather_fonts
from experiments.text_corpus.words import gather_words

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    unpacked = folder / "unpacked"
    unpack_debian(unpacked)
    unpack_google_fonts(unpacked / "google")
    gather_fonts(unpacked, folder)
    gather_words(unpacked, folder)
    shutil.rmtree(unpacked)
