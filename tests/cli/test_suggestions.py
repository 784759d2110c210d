import pytest
from click.testing import CliRunner

from nodeplan_cli.main import cli


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("plna", "plan"),
        ("PLAN", "plan"),
        ("up", "apply"),
        ("preview", "plan"),
        ("preveiw", "plan"),
        ("refresh", "drift"),
        ("force-unlock", "unlock"),
    ],
)
def test_a_command_that_does_not_exist_names_the_one_that_was_meant(typed, meant):
    result = CliRunner().invoke(cli, [typed, "--yes"])
    assert result.exit_code != 0
    assert f"Did you mean `nodeplan {meant}`?" in result.output


def test_nothing_is_guessed_for_a_word_that_is_like_no_command():
    output = CliRunner().invoke(cli, ["xyzzy"]).output
    assert "No such command 'xyzzy'" in output and "Did you mean" not in output
