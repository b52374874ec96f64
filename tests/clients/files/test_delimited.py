import gzip

import numpy as np
import pytest

from tdstream import BadInput
from tests.clients.files.reading import CLEAN, HEADER, INPUTS, read, steps

TEXT = (INPUTS / "clean.csv").read_text()
LINES = TEXT.splitlines()
SAVED = {
    "windows line ends": TEXT.replace("\n", "\r\n"),
    "old mac line ends": TEXT.replace("\n", "\r"),
    "mixed line ends": TEXT.replace("\n", "\r\n", 2),
    "no last line end": TEXT.strip(),
    "blank lines": TEXT.replace("\n", "\n\n   \n"),
    "title and details": "State of play, by episode\nExported,2026-03-01\n\n" + TEXT,
    "separator line": "sep=;\n" + TEXT.replace(",", ";"),
    "bars": TEXT.replace(",", "|"),
    "spaces after commas": TEXT.replace(",", ", "),
    "padded quotes": "\n".join(",   ".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "trailing separators": TEXT.replace("e\n", "e,,\n"),
    "capitals": TEXT.upper(),
    "reversed columns": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "yes and no": TEXT.replace("true", "Yes").replace("false", " no"),
    "floats for flags": TEXT.replace("true", "1.0").replace("false", "0.0"),
    "words for no next state": TEXT.replace(",,", ",None,"),
    "tabs and decimal commas": TEXT.replace(",", "\t").replace(".", ","),
    "spaces after quotes": "\n".join(" ,".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
    "gzip": gzip.compress(TEXT.encode()),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(save, how):
    assert read(save(SAVED[how])) == (CLEAN, "")


def test_a_table_that_numpy_saved_has_whole_numbers_for_states(tmp_path):
    table = [[1, 0.5, 2, 0], [2, 1.5, 0, 1]]
    np.savetxt(tmp_path / "log", table, header="state reward next_state done")
    assert steps(tmp_path / "log") == CLEAN[:2]


@pytest.mark.parametrize("late", ["01", "+1", "1.5", "0x10", "1_0", str(2**63)])
def test_a_late_cell_in_a_column_of_whole_numbers_is_not_made_one(save, late):
    assert steps(save(HEADER + "1,1,,true\n" * 300 + f"{late},1,,true\n"))[-1][0] == late


def test_a_cell_with_line_breaks_survives_the_seam_between_pieces(save, small_pieces):
    matrix = '"[[1 0]\n [0 1]\n [2 2]\n [3 3]\n [4 4]\n [5 5]\n [6 6]]",1,,true\n'
    key = "[[1,0],[0,1],[2,2],[3,3],[4,4],[5,5],[6,6]]"
    assert steps(save(HEADER + matrix * 3)) == [(key, 1, None, "terminated")] * 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,1,000.5,2,false", "line 9 has 5 fields, but the header has 4; a value that holds ','"),
        ("1,0.5,2", "line 9 has 3 fields"),
        (HEADER, "line 9 repeats the header"),
        ('"1,0.5,2,false', "line 9 has a quote that isn't closed"),
        (",1,2,false", "line 9, column 'state': is missing"),
        ("NaN,1,2,false", "line 9, column 'state': 'NaN' is missing"),
        ("#REF!,1,2,false", "is a spreadsheet's error"),
        ("1.23457E+15,1,2,false", "a spreadsheet rounded"),
        ("1,,2,false", "line 9, column 'reward': is missing"),
        ("1,1e999,2,false", "line 9, column 'reward': '1e999' must be a finite number"),
        ("1,1,,false", "line 9, column 'next_state': is missing"),
        ("1,1,2,maybe", "line 9, column 'terminated': 'maybe' is neither true nor false"),
    ],
)
def test_a_bad_row_is_named_by_its_line_column_and_cause(save, small_pieces, row, message):
    path = save("Title\n" + HEADER + '1,1,,true\n\n"a\nb",1,,true\n1,1,,true\n1,1,,true\n' + row + "\n")
    with pytest.raises(BadInput, match=message):
        read(path)


@pytest.mark.parametrize("before", ['"a,b",1,,true', "", '"a\n\nb",1,,true'])
def test_a_short_row_is_not_hidden_by_quoted_delimiters_or_empty_lines(save, before):
    for short in ("1,0.5,2", "1"):
        with pytest.raises(BadInput, match="but the header has 4"):
            read(save(f"{HEADER}1,1,,true\n{before}\n{short}\n"))


def test_rows_that_begin_as_compressed_data_does_are_text(save):
    assert steps(save(HEADER + "x^,1,,true\n")) == [("x^", 1, None, "terminated")]


def test_an_empty_label_among_others_is_refused_as_merged_cells_leave_one(save):
    with pytest.raises(BadInput, match="line 3, column 'episode': is missing"):
        read(save(TEXT.replace("1,2,1,1.5", ",2,1,1.5")))


def test_another_encoding_is_named_and_can_be_given(save):
    for encoding in ("cp1252", "utf-16"):
        path = save((HEADER + "café,1,,true\n").encode(encoding))
        with pytest.raises(BadInput, match=r"is not utf-8 text.*--encoding"):
            read(path)
        assert steps(path, encoding=encoding)[0][0] == "café"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no rows"),
        (b"PK\x03\x04rest", "xlsx"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-12], "can't be read"),
        (b"PAR1 and no more", "can't be read"),
    ],
)
def test_a_file_that_is_no_log_is_refused_by_name(save, content, message):
    with pytest.raises(BadInput, match=f"odd.csv: .*{message}"):
        read(save(content, "odd.csv"))


def test_states_that_look_alike_stay_apart_and_are_pointed_out(save):
    rows, notes = read(save(HEADER + "cart,1,,true\nCart.,1,,true\ne\u0301,1,,true\n\u00e9,1,,true\n"))
    assert [row[0] for row in rows] == ["cart", "Cart.", "é", "é"]
    assert "'Cart.' and 'cart' differ only in" in notes


def test_a_header_may_name_every_pixel_of_an_image(save):
    pixels = [f"pixel_{number}" for number in range(12_000)]
    text = ",".join([*pixels, "s,r,s_next\n"]) + "0," * len(pixels) + "a,2,\n"
    assert steps(save(text)) == [("a", 2, None, "terminated")]
    with pytest.raises(BadInput, match="line 1 can't be the header"):
        steps(save("x" * 200_000))
