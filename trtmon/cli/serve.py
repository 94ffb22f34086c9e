"""`trtmon serve`: the daemon's command line. Its flags are made from the settings model."""

from __future__ import annotations

import argparse
import sys

from trtmon.cli.parser import Parser
from trtmon.daemon.settings import PREFIX, BadSetting, Settings, load_settings, spelt


def _parser() -> Parser:
    parser = Parser(
        prog="trtmon serve",
        usage="%(prog)s [--check-config] [--SETTING VALUE ...]",
        description=f"Run the daemon. Each --some-setting is also the variable {PREFIX}SOME_SETTING "
        "and the key some_setting in the config file, in that order of precedence.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("--check-config", action="store_true", help="print the settings as TOML, and exit")
    for name, field in Settings.flags().items():
        text = f"{field.description} (default: {spelt(name, field.get_default(call_default_factory=True))})"
        parser.add_argument("--" + name.replace("_", "-"), metavar="VALUE", help=text.replace("%", "%%"))
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    flags = vars(parser.parse_args(argv))
    only_check = flags.pop("check_config", False)
    try:
        settings = load_settings(flags)
        if settings.web_config_file:
            from trtmon.daemon.web_config import WebConfig

            WebConfig(settings.web_config_file)  # so that --check-config checks it too
    except BadSetting as error:
        parser.error(str(error))
    if only_check:
        print(settings.as_toml(), end="")
        return 0

    from trtmon.daemon.service import CannotStart, serve

    try:
        serve(settings)
    except CannotStart as error:
        print(f"trtmon serve: {error}", file=sys.stderr)
        return 1
    return 0
