import csv

from experiments import strips


def test_the_test_split_is_alike_for_any_count_and_apart_from_training(tmp_path, monkeypatch):
    def drawn(count):
        folder = tmp_path / str(count)
        monkeypatch.setattr("sys.argv", ["strips", str(folder), f"--count={count}", "--tests=3"])
        strips.main()
        rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
        return [
            {(x["text"], (folder / x["file"]).read_bytes()) for x in rows if x["split"] == split}
            for split in ("train", "test")
        ]

    (few, test), (more, same) = drawn(2), drawn(5)
    assert (len(few), len(more), len(test)) == (2, 5, 3)
    assert few < more and test == same and not test & more
