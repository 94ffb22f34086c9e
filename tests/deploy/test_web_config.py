import base64
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import bcrypt
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.daemons import Daemon, Prometheus
from tests.deploy.programs import certificate, get
from tests.support import eventually
from trtmon.cli.client import NoAnswer, daemon_address, fetch_status
from trtmon.daemon.access import MAX_HANDSHAKES, OPEN_PATHS, _credentials
from trtmon.daemon.settings import BadSetting
from trtmon.daemon.web_config import WebConfig

PASSWORD = "pass:wörd"
HASH = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
USERS = {"basic_auth_users": {"prometheus": HASH.replace("$2b$", "$2y$")}}  # as htpasswd spells it
TLS = {"cert_file": "server.crt", "key_file": "server.key"}
MUTUAL = {**TLS, "client_ca_file": "ca.crt", "client_auth_type": "RequireAndVerifyClientCert"}
GUARDED = ("/metrics", "/api/v1/status", "/probe?gate=stuck_call", "/", "/-/healthy/../../metrics", "/nope")


@pytest.fixture
def files(tmp_path):
    for name, issuer in {
        "ca": None,
        "server": "ca",
        "client": "ca",
        "other-ca": None,
        "other": "other-ca",
    }.items():
        certificate(tmp_path, name, issuer)
    return tmp_path


def written(folder, config):
    (folder / "web.yaml").write_text(config if isinstance(config, str) else yaml.safe_dump(config))
    return folder / "web.yaml"


@contextmanager
def serving(channel, folder, config):
    class Guarded(Daemon):
        def _is_ready(self):
            assert self.process.poll() is None, self.log_file.read_text()
            return self.logs("daemon_started")

    with Guarded(channel, web_config_file=written(folder, config)) as daemon:
        yield daemon
        assert not daemon.logs("internal_error")


def client(folder, name=None, trusting="ca"):
    context = ssl.create_default_context(cafile=folder / f"{trusting}.crt")
    if name:
        context.load_cert_chain(folder / f"{name}.crt", folder / f"{name}.key")
    return context


def login(user="prometheus", password=PASSWORD):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def test_only_the_right_password_gets_past_the_health_paths(channel, tmp_path):
    wrong = [login(password=each) for each in ("", "nope", "x" * 500, "\0")] + [login("eve"), login("")]
    wrong += [
        {},
        *({"Authorization": each} for each in ("Basic", "Basic !", "Basic /w==", "Bearer x", "Basic é")),
    ]
    with serving(channel, tmp_path, USERS) as daemon:
        for _ in range(2):  # the second time, the right password is cached
            assert {get(daemon.port, path, headers)[0] for path in GUARDED for headers in wrong} == {401}
            assert "trtmon_build_info" in get(daemon.port, "/metrics", login())[1]
        assert [get(daemon.port, path)[0] for path in OPEN_PATHS] == [200, 200]
        assert daemon.get("/").headers["WWW-Authenticate"].startswith("Basic")


def test_only_a_trusted_certificate_gets_past_the_health_paths(channel, files):
    with serving(channel, files, {"tls_server_config": MUTUAL}) as daemon:
        assert {get(daemon.port, path, tls=client(files))[0] for path in GUARDED} == {403}
        assert [get(daemon.port, path, tls=client(files))[0] for path in OPEN_PATHS] == [200, 200]
        assert get(daemon.port, "/metrics", tls=client(files, "other"))[0] is None
        assert get(daemon.port, "/metrics")[0] is None
        assert get(daemon.port, "/metrics", tls=client(files, "client"))[0] == 200


def test_prometheus_scrapes_with_a_certificate_and_a_password_and_needs_both(channel, files):
    tls = {
        "ca_file": f"{files}/ca.crt",
        "cert_file": f"{files}/client.crt",
        "key_file": f"{files}/client.key",
    }
    job = {
        "scheme": "https",
        "tls_config": tls,
        "basic_auth": {"username": "prometheus", "password": PASSWORD},
    }
    with serving(channel, files, {"tls_server_config": MUTUAL, **USERS}) as daemon:
        assert get(daemon.port, "/metrics", login(), client(files))[0] == 403
        assert get(daemon.port, "/metrics", tls=client(files, "client"))[0] == 401
        with Prometheus(daemon.listen, job=job) as prometheus:
            eventually(lambda: prometheus.value("trtmon_build_info"))


def test_a_renewed_certificate_is_served_and_a_half_written_one_is_not(channel, files):
    with serving(channel, files, {"tls_server_config": {**TLS, "min_version": "TLS13"}}) as daemon:
        shutil.copy(files / "other.crt", files / "server.crt")
        assert get(daemon.port, "/metrics", tls=client(files))[0] == 200
        daemon.wait_for_log("certificate_not_renewed")
        shutil.copy(files / "other.key", files / "server.key")
        renewed = client(files, trusting="other-ca")
        assert get(daemon.port, "/metrics", tls=renewed)[0] == 200
        renewed.maximum_version = ssl.TLSVersion.TLSv1_2
        assert get(daemon.port, "/metrics", tls=renewed)[0] is None


def test_silent_clients_and_wrong_passwords_lock_no_one_out(channel, files):
    slow = {"prometheus": bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(9)).decode()}
    with (
        serving(channel, files, {"tls_server_config": TLS, "basic_auth_users": slow}) as daemon,
        ExitStack() as held,
    ):

        def status(headers):
            return get(daemon.port, "/metrics", headers, client(files))[0]

        assert status(login()) == 200
        for _ in range(4 * MAX_HANDSHAKES):
            held.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        assert status(login()) == 200
        assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < 2 * MAX_HANDSHAKES
        with ThreadPoolExecutor(24) as pool:
            guesses = pool.map(status, [login(password=n) for n in range(30)])
            assert status(login()) == 200
            assert set(guesses) <= {401, 429}
        assert daemon.stop() == 0


@pytest.mark.parametrize("config", [USERS, {"tls_server_config": MUTUAL}], ids=["password", "certificate"])
def test_trtmons_commands_get_in_through_the_directory_and_say_so_when_they_cannot(
    channel, files, config, monkeypatch
):
    channel.chmod(0o2775)
    monkeypatch.setenv("TRTMON_DIR", str(channel))
    with serving(channel, files, config) as daemon:
        address = daemon_address(daemon.listen)
        assert fetch_status(address)["workers"] == []
        [local] = channel.glob("*.sock")
        assert local.stat().st_mode & 0o777 == 0o620
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("TRTMON_DIR", str(files))
            with pytest.raises(NoAnswer, match="web-config-file"):
                fetch_status(address)
        daemon.stop(signal.SIGKILL)
        daemon.log_file.unlink()
        daemon.start()
        assert fetch_status(address)["workers"] == []
        assert daemon.stop() == 0
        assert not local.exists()


def test_the_local_socket_is_made_again_after_the_directory_is_deleted(channel, tmp_path, monkeypatch):
    monkeypatch.setenv("TRTMON_DIR", str(channel))
    with serving(channel, tmp_path, USERS) as daemon:
        address = daemon_address(daemon.listen)

        def answer():
            with suppress(NoAnswer):
                return fetch_status(address)

        for n in range(2):
            assert eventually(answer)["workers"] == []
            shutil.rmtree(channel.rename(channel.with_name(f"{channel.name}-{n}")))
        assert eventually(answer)["workers"] == []
        assert get(daemon.port, "/api/v1/status")[0] == 401
        assert daemon.stop() == 0
        assert list(channel.glob("*.sock")) == []


@pytest.mark.parametrize(
    ("config", "says"),
    [
        ("", "must be a mapping"),
        ("basic_auth_users: {a: hunter2", "not valid YAML at line 1"),
        ({"basic_auth_users": {"a": "hunter2"}}, "basic_auth_users.a: not a bcrypt hash"),
        ({"basic_auth_users": {"a": HASH[:28] + "z" + HASH[29:]}}, "not a bcrypt hash"),
        ({"basic_auth_user": {}}, "basic_auth_user: trtmon does not implement"),
        (
            {"tls_server_config": {**MUTUAL, "client_allowed_sans": []}},
            "client_allowed_sans: trtmon does not",
        ),
        ({"tls_server_config": {**MUTUAL, "client_auth_type": "RequireAnyClientCert"}}, "RequireAndVerify"),
        ({"tls_server_config": {**TLS, "client_ca_file": "ca.crt"}}, "together"),
        ({"tls_server_config": {**MUTUAL, "client_ca_file": None}}, "together"),
        ({"tls_server_config": {"cert_file": "server.crt"}}, "key_file: Field required"),
        ({"tls_server_config": {**TLS, "key_file": "gone.key"}}, "gone.key: No such file"),
        ({"tls_server_config": {**TLS, "key_file": "other.key"}}, "key of cert_file"),
        ({"tls_server_config": {**MUTUAL, "client_ca_file": "ca.key"}}, "must be PEM"),
    ],
)
def test_a_bad_file_is_refused_in_one_line_that_holds_no_secret(files, config, says):
    with pytest.raises(BadSetting, match=says) as refusal:
        WebConfig(str(written(files, config)))
    assert "hunter2" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("flags", [[], ["--check-config"]])
def test_the_daemon_does_not_start_without_its_web_config(channel, flags):
    command = [sys.executable, "-m", "trtmon", "serve", f"--dir={channel}", "--listen=127.0.0.1:0", *flags]
    done = subprocess.run(
        [*command, f"--web-config-file={channel}/gone"], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (2, f"trtmon serve: {channel}/gone: No such file or directory\n")


@given(st.text(st.characters(codec="utf-8", exclude_characters=":")), st.text())
def test_any_user_and_password_survive_the_header(user, password):
    assert _credentials(login(user, password)["Authorization"]) == (user, password.encode())
