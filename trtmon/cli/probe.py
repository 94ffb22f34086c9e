"""`trtmon probe`: an exec probe that fails only when the daemon says so. Standard library only."""

from __future__ import annotations

import sys
from threading import Thread
from urllib.parse import urlencode

from trtmon.channel.units import parse_duration
from trtmon.cli.client import NoAnswer, daemon_address, get_json
from trtmon.cli.parser import Parser
from trtmon.daemon.address import Address

_Verdict = tuple[int | None, str]  # the exit status, or None if no daemon gave one; and why


def _parser() -> Parser:
    parser = Parser(
        prog="trtmon probe",
        description="Exit 1 if the daemon says that one of these gates fails. "
        "Exit 0 otherwise, also when no daemon answers. Exit 2 for bad usage.",
    )
    parser.add_argument("gates", nargs="+", metavar="GATE", help="such as stuck_call or call_failures")
    parser.add_argument("--workload", help="look only at this workload's workers")
    parser.add_argument(
        "--min-failing", default="1", metavar="N", help="how many workers must fail, or 'all'"
    )
    parser.add_argument("--listen", help="the daemon's address (default: TRTMON_LISTEN, or 127.0.0.1:10940)")
    parser.add_argument("--timeout", default="2s", help="keep this under the probe's own (default: 2s)")
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        address, timeout = daemon_address(options.listen), min(parse_duration(options.timeout), 3600)
    except ValueError as error:
        parser.error(str(error))
    query = [*(("gate", gate) for gate in options.gates), ("min_failing", options.min_failing)]
    if options.workload is not None:
        query.append(("workload", options.workload))
    # A socket's timeout covers neither a name look-up nor a peer that trickles.
    verdicts: list[_Verdict] = [(None, f"the daemon at {address} did not answer within {timeout:g} s")]
    path = "/probe?" + urlencode(query, errors="replace")
    asking = Thread(target=lambda: verdicts.append(_ask(address, path, timeout)), daemon=True)
    asking.start()
    asking.join(timeout)
    status, message = verdicts[-1]
    if status is None:
        from trtmon.daemon.probe_query import fault_in  # slow to import, and a daemon checks for itself

        if fault := fault_in(options.gates, options.min_failing):
            parser.error(fault)
        status, message = 0, f"{message}; the probe passes"
    print(f"trtmon probe: {message}", file=sys.stderr)
    return status


def _ask(address: Address, path: str, timeout: float) -> _Verdict:
    try:
        code, answer = get_json(address, path, timeout)
    except NoAnswer as error:
        return None, str(error)
    if "probe" not in answer:  # some other server's 503 must restart nothing
        return None, f"{address} answered HTTP {code}, but not as trtmon does"
    return {503: 1, 400: 2}.get(code, 0), str(answer["probe"])
