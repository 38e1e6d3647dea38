"""When the generated Secrets change, and when they must not."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest
from tools import REPO, CommandFailed, run


def x509(certificate, *args):
    return run("openssl", "x509", "-noout", *args, stdin=certificate)


def test_new_names_reissue_the_certificate_under_the_same_ca(release, tmp_path):
    release.install()
    ca = tmp_path / "ca.crt"
    ca.write_text(release.secret("xfer-tls")["ca.crt"])

    release.upgrade(tls={"extraDnsNames": ["xfer.example.com"], "extraIpAddresses": ["192.0.2.7"]})

    certificate = release.secret("xfer-tls")["tls.crt"]
    for name in (["-verify_hostname", "xfer.example.com"], ["-verify_ip", "192.0.2.7"]):
        assert "OK" in run("openssl", "verify", "-CAfile", ca, *name, stdin=certificate)


def test_an_upgrade_renews_the_certificate_in_the_second_half_of_its_life(release):
    release.install(tls={"validityDays": 100})
    first = release.secret("xfer-tls")
    recorded = release.get("secret", "xfer-tls")["metadata"]["annotations"]["xfer/expires"]
    actual = x509(first["tls.crt"], "-enddate", "-dateopt", "iso_8601").strip().split("=")[1]
    error = datetime.fromisoformat(recorded) - datetime.fromisoformat(actual)
    assert abs(error) < timedelta(minutes=1)

    def upgrade_with(days_left):
        end = datetime.now(UTC) + timedelta(days=days_left)
        release.kubectl("annotate", "--overwrite", "secret/xfer-tls", f"xfer/expires={end:%FT%TZ}")
        release.upgrade("--force-conflicts")
        return release.secret("xfer-tls")

    assert upgrade_with(days_left=51) == first
    renewed = upgrade_with(days_left=49)
    assert renewed["tls.crt"] != first["tls.crt"]
    assert renewed["ca.crt"] == first["ca.crt"]


def test_deleting_the_authority_replaces_it_and_the_certificate(release, tmp_path):
    release.install()
    old = release.secret("xfer-tls")

    release.kubectl("delete", "secret", "xfer-ca")
    release.upgrade()

    tls = release.secret("xfer-tls")
    assert tls["ca.crt"] != old["ca.crt"]
    (tmp_path / "ca.crt").write_text(tls["ca.crt"])
    assert "OK" in run("openssl", "verify", "-CAfile", tmp_path / "ca.crt", stdin=tls["tls.crt"])


def digest(token):
    return hashlib.sha256(token.encode()).hexdigest()


def test_no_rollback_or_upgrade_changes_the_tokens(release, binaries):
    release.install()
    release.with_tokens(binaries / "xfer", "token", "add", "ci", "--names=ci")
    release.upgrade()
    kept = release.with_tokens(binaries / "xfer", "token", "add", "alice", "--names=alice")
    release.with_tokens(binaries / "xfer", "token", "revoke", "ci")
    auth = release.secret("xfer-auth")
    assert digest(kept) in auth["tokens"]
    assert "\nci " not in auth["tokens"]

    for revision in ("2", "1"):
        release.helm("rollback", "xfer", revision)
        assert release.secret("xfer-auth") == auth
    release.upgrade()
    assert release.secret("xfer-auth") == auth


def test_an_edit_that_races_with_another_is_refused(release, binaries):
    release.install()
    other = f"{REPO}/helm/with-tokens {binaries}/xfer token add first --names=first"
    racing = f'{other} && {binaries}/xfer token add second --names=second "$@"'

    with pytest.raises(CommandFailed, match="has been modified") as refusal:
        release.with_tokens("sh", "-c", racing, "sh")

    assert "xfer_" not in str(refusal.value)
    labels = [line.split()[0] for line in release.secret("xfer-auth")["tokens"].splitlines()]
    assert labels == ["owner", "first"]


def test_removing_the_owner_token_replaces_it_for_good_and_keeps_the_others(release, binaries):
    release.install()
    scoped = release.with_tokens(binaries / "xfer", "token", "add", "ci", "--names=ci")
    old = release.secret("xfer-auth")["owner-token"]

    release.kubectl("patch", "secret/xfer-auth", '--patch={"data": {"owner-token": null}}')
    release.upgrade()
    release.helm("rollback", "xfer", "1")

    auth = release.secret("xfer-auth")
    assert digest(old) not in auth["tokens"]
    assert digest(auth["owner-token"]) in auth["tokens"]
    assert digest(scoped) in auth["tokens"]


def test_an_upgrade_keeps_the_tokens_of_a_chart_that_managed_them(release, tmp_path):
    data = {"owner-token": "old", "tokens": f"owner sha256:{digest('old')} *\nci sha256:aa ci\n"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "xfer-auth"}}
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/auth.yaml").write_text(json.dumps(secret | {"stringData": data}))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: xfer, version: 0.1.0}")
    release.helm("install", "xfer", tmp_path)

    for _ in range(2):
        release.helm("upgrade", "xfer", REPO / "helm")
        assert release.secret("xfer-auth") == data


def test_existing_secrets_and_claim_replace_the_generated_ones(release):
    release.install(
        tls={"existingSecret": "my-tls"},
        auth={"existingSecret": "my-auth"},
        persistence={"existingClaim": "my-data"},
    )

    assert release.names("secrets,persistentvolumeclaims") == set()
    auth, tls, data = release.pods("receiver", 1)[0]["spec"]["volumes"]
    assert auth["secret"]["secretName"] == "my-auth"
    assert tls["secret"]["secretName"] == "my-tls"
    assert data["persistentVolumeClaim"]["claimName"] == "my-data"
