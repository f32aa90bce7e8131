"""Lines as people write them, and the passwords in them."""

import pytest

from autofix.migrate.credentials import censored
from autofix.migrate.lists import listed

URL = "https://git.example.invalid/lab/gan.git"
LOGIN = URL.replace("//", "//me:hunter2@")
TOKEN = "ghp_" + "hunter2" * 5
WRAPPINGS = [
    "- {}",
    "  * {}  # the old one",
    "\u2022{}",
    "12. {}",
    "3\u3001{}",
    "- [x] `{}`",
    "'{}',",
    '  - "{}"  // theirs',
    "\u201c{}\u201d",
    "\ufeff{}\u200b\xa0",
    "{},,",
    "{}\t\t",
]
URL_WRAPPINGS = [
    "<{}>",
    "- [gan]({})",
    "git clone {}",
    "$ git clone --depth 1 --recursive '{}' gan;",
    "1. `git clone {}`",
]


def only(line):
    (target,) = listed(line.encode(), "list.txt")
    return target


@pytest.mark.parametrize("wrapping", WRAPPINGS + URL_WRAPPINGS)
def test_a_url_is_taken_out_of_its_wrapping(top, wrapping):
    target = only(wrapping.format(LOGIN))
    assert (target.name, target.location, target.problem) == (URL, LOGIN, None)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_folder_is_taken_out_of_its_wrapping(top, wrapping):
    (top / "my gan").mkdir()
    target = only(wrapping.format("my gan"))
    assert (target.name, target.location) == ("my gan", str(top / "my gan"))


@pytest.mark.parametrize("name", ["1. gan", "gan #2", "- gan", "gan,", "me@lab"])
def test_a_folder_may_be_named_like_a_wrapping(top, name):
    for each in ("gan", name):
        (top / each).mkdir()
    assert only(name).location == str(top / name)


def test_accents_match_however_they_are_stored(top):
    (top / "caf\xe9").mkdir()
    assert (top / "caf\xe9").samefile(only("cafe\u0301").location)


def test_headings_rules_and_empty_rows_are_no_entries(top):
    assert listed(b"## Ours\n---\n```sh\n,,\n// theirs\n```\n", "list.txt") == []


@pytest.mark.parametrize(
    "url",
    [
        "git@git.example.invalid:lab/gan.git",
        "git@lab:gan",
        "lab:code/gan",
        "git.example.invalid:gan",
        "ssh://git@lab:2222/~me/gan",
        "ssh://git@[::1]/gan",
        "https://git.example.invalid:8443/@lab/gan",
        "https://git.example.invalid/me/glow-pytorch-for-faces-and-flowers",
        "https://git.example.invalid/5f3a9c0b1d2e4f6a7b8c9d0e",
        "hg::https://hg.example.invalid/gan",
        "file:///srv/me@lab/gan.git",
    ],
)
def test_a_url_without_a_secret_stays_as_it_is(top, url):
    target = only(url)
    assert (target.name, target.location, target.is_url) == (url, url, True)


@pytest.mark.parametrize(
    "url",
    [
        URL.replace("//", "//hunter2@"),
        URL.replace("//", "//me@lab.invalid:p@ss:hunter2@"),
        URL.replace("https://", "ssh://me:hunter2@"),
        URL.replace("https://", f"ssh://{TOKEN}@"),
        f"{TOKEN}@git.example.invalid:lab/gan.git",
        f"{URL}?private_token=hunter2",
        f"{URL}#hunter2",
    ],
)
def test_a_secret_goes_to_git_and_not_into_the_name(top, url):
    target = only(url)
    assert target.location == url
    assert "hunter2" not in target.name + censored(f"unable to access '{url}/': 403", [url])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"gan,{LOGIN}", "must stand alone"),
        (f"{URL},me,hunter2", "must stand alone"),
        (f"{URL}:me:hunter2", "must stand alone"),
        (f"{URL} me hunter2", "more than one"),
        (f"do not touch {LOGIN}", "more than one"),
        (f"TOKEN=hunter2 git clone {URL}", "more than one"),
        (URL.replace("//", "//me:hunter2/x@"), "%2F"),
        (URL.replace("//", "//me:12/hunter2@"), "%2F"),
        (URL.replace("//", "//me:a@b/hunter2@"), "%2F"),
        (URL.replace("//", "//me:hunter2#x@"), "%23"),
        (URL.replace("//", "//me:hunter2 x@"), "more than one"),
        (LOGIN.replace("://", ":/"), "not a URL"),
        (LOGIN.replace("://", "//"), "not a URL"),
        (LOGIN.replace(":", "\uff1a"), "not a URL"),
        ("me:hunter2@git.example.invalid:lab/gan.git", "not a URL"),
        ("me,hunter2,git@git.example.invalid:lab/gan.git", "not a URL"),
        ("me:hunter2", "not a URL"),
        ("password: hunter2", "more than one"),
        (TOKEN, "not a URL"),
        (f"git clone -b dev {LOGIN}", "names a branch"),
        (f"git clone '{LOGIN}", "not closed"),
        (f"git clone {LOGIN} && git clone {URL}", "exactly one URL"),
        ("hunter2 " * 600, "longer than"),
    ],
    ids=lambda text: text[:60],
)
def test_a_line_that_is_not_understood_goes_by_its_number(top, line, cause):
    (target,) = listed(f"# ours\n{line}".encode(), "list.txt")
    assert (target.name, target.is_url) == ("list.txt, line 2", False)
    assert cause in target.problem
    assert "hunter2" not in repr(target)


@pytest.mark.parametrize(
    "said",
    [
        "me:hunter2@git.example.invalid: Permission denied (publickey).",
        "remote: hunter2 has expired",
        f"remote: {TOKEN} has expired",
    ],
)
def test_what_a_server_repeats_is_censored(said):
    assert "hunter2" not in censored(said, [LOGIN])
    assert censored(said, [LOGIN]).endswith(said[-11:])


@pytest.mark.parametrize("format", ["text", "json"])
def test_no_output_page_or_ledger_holds_a_password(top, remote, migrate, format):
    url = remote.as_uri().replace("//", "//me:hunter2@localhost")
    (top / "list").write_text(f"gan,{url}\ngit clone {url}\n- {url}x\nrepo  # pw: hunter2\n")
    options = ["--apply", "--report", "page.html", "--verify", f"echo {url} && exit 1"]
    run = migrate(f"gan,{url}", "--from", "list", *options, format=format)
    assert "5 repositories: 3 failed, 2 withheld" in run.err
    (top / "list").unlink()
    stored = b"".join(file.read_bytes() for file in top.parent.rglob("*") if file.is_file())
    assert b"hunter2" not in (run.out + run.err).encode() + stored
    assert "hunter2" not in migrate("--from", url).err
