from scripts.write_reference import pages


def test_the_reference_pages_match_the_definitions():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "run `python scripts/write_reference.py`"
