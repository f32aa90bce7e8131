"""Strings end where Python ends them, whatever quotes and hash signs their fields hold."""

import sys

import pytest

from codemods import lexemes

STRINGS = [
    '"#{"',
    r'"\"#"',
    "''",
    "'''it's \"#\"'''",
    'f"{{#"',
    'f"{{{a}}}#"',
    'f"{a:\'>9}"',
    r'f"\N{NUMBER SIGN}#"',
]
if sys.version_info >= (3, 12):
    STRINGS += [
        'f"{a["#"]}"',
        'f"{a["\'"]}"',
        'f"{a["}"]!r:#>{b["#"]}}"',
        'f"{ {"#": a[1:]}["#"] }"',
        'F"{f"{f"{"#"}"}"}"',
        r'rf"\{a["#"]}\\"',
    ]
if sys.version_info >= (3, 14):
    STRINGS += ['t"{a["#"] = }"']


@pytest.mark.parametrize("string", STRINGS)
def test_what_follows_a_string_is_read_as_code(string):
    assert lexemes.comments(f"g({string})  # it's\n") == ["# it's\n"]
    assert lexemes.most_adjacent_strings(f"{string} {string}, {string}") == 2
    assert not lexemes.has_line_end_in_a_string(f"g({string},\n    {string})")
    assert lexemes.has_line_end_in_a_string(f'g({string}, """a\n    b""")')


@pytest.mark.skipif(sys.version_info < (3, 12), reason="a field could hold no comment")
def test_a_comment_in_a_field_belongs_to_the_string():
    code = 'f"{a  # "}\n}"  # after'
    assert lexemes.comments(code) == ["# after"]
    assert lexemes.has_line_end_in_a_string(code)


def test_a_keyword_before_a_quote_is_no_prefix():
    assert lexemes.comments('a if"{"else not"{"  # }') == ["# }"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_stretch_need_not_be_whole_code(newline):
    code = ",  # one\n        ])  # two \n    + '#'\n  ).f([  # three".replace("\n", newline)
    assert lexemes.comments(code) == [f"# one{newline}        ", f"# two {newline}    ", "# three"]


def test_names_leave_out_attributes_strings_and_comments():
    code = ").type(range, 'dict', f'{tuple}', (x.  # property\n  torch), paddle.stack(["
    assert lexemes.names(code) == ["range", "x", "paddle"]
