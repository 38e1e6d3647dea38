//! TLS on every leg.

use std::path::Path;

use xfer_tests::{
    Api, Authority, Postgres, Run, Service, api::*, assert_has, assert_lacks, owner_token, program,
    scratch,
};

fn with_tls(name: &str, home: &Path, flags: &[&str]) -> (Service, String) {
    let mut command = program(name, home);
    command.args(["--tls-cert", "tls.crt", "--tls-key", "tls.key"]).args(flags);
    let service = Service::start(command, "127.0.0.1:0");
    let by_name = service.address.to_string().replace("127.0.0.1", "localhost");
    (service, by_name)
}

#[tokio::test]
async fn a_handoff_crosses_tls_and_a_new_certificate_needs_no_restart() {
    let dir = scratch();
    let home = dir.path();
    let old = Authority::new(home.join("old.pem"));
    old.certify("localhost", home);
    let (by_ip, receiver) = with_tls("receiver-svc", home, &[]);
    let (_service, sender) =
        with_tls("sender-svc", home, &["--receiver", &receiver, "--ca-file", "old.pem"]);
    let token = owner_token(home);
    let doctor = |ca_file: &str, receiver: &str| {
        let settings = [
            ("XFER_SENDER", &*sender),
            ("XFER_RECEIVER", receiver),
            ("XFER_TOKEN", &token),
            ("XFER_CA_FILE", ca_file),
        ];
        program("xfer", home).arg("doctor").envs(settings).run()
    };
    doctor("old.pem", &receiver).ok();
    assert_has(&doctor("old.pem", &by_ip.address.to_string()).fails(4), "not valid for name");
    assert_has(&doctor("old.pem", &receiver.replace("https", "http")).fails(4), "https://");

    let api = Api::trusting(
        Some(&old.ca_file),
        &sender.parse().unwrap(),
        &receiver.parse().unwrap(),
        &token,
    );
    let (mut bob, mut transfer) =
        (api.subscribe(subscription("bob")).await.unwrap(), api.open().await.unwrap());
    std::fs::write(home.join("tls.crt"), "half written").unwrap();
    doctor("old.pem", &receiver).ok();
    Authority::new(home.join("new.pem")).certify("localhost", home);
    doctor("new.pem", &receiver).ok();
    assert_has(&doctor("old.pem", &receiver).fails(4), "set XFER_CA_FILE");

    transfer.exchange(task("t1", "bob")).await.unwrap();
    assert_eq!(id_of(&bob.next().await), "t1");
}

#[test]
#[ignore = "needs openssl; .ci/run has it"]
fn a_plain_openssl_certificate_gets_the_flags_that_make_one_work() {
    let dir = scratch();
    let home = dir.path();
    let certify = |flags: &str| {
        let plain =
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout tls.key -out tls.crt";
        program("openssl", home).args(plain.split(' ')).args(flags.split_whitespace()).run().ok();
    };
    certify("");
    let (_service, receiver) = with_tls("receiver-svc", home, &[]);
    let token = owner_token(home);
    let settings =
        [("XFER_RECEIVER", &*receiver), ("XFER_TOKEN", &token), ("XFER_CA_FILE", "tls.crt")];
    let agents = || program("xfer", home).arg("agents").envs(settings).run();

    let error = agents().fails(4);
    assert_lacks(&error, "check the address");
    let advised = error.split('`').find(|quoted| quoted.starts_with("-addext")).unwrap();
    certify(&advised.replace("HOST", "localhost"));
    agents().ok();
}

#[test]
fn listening_off_loopback_takes_tls_or_a_flag() {
    let home = scratch();
    for name in ["sender-svc", "receiver-svc"] {
        assert_has(
            &program(name, home.path()).args(["--listen", "0.0.0.0:0"]).run().fails(1),
            "--plaintext",
        );
    }
    assert!(!home.path().join("xfer.db").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn postgres_must_prove_its_name_to_a_trusted_authority() {
    let dir = scratch();
    let (home, trusted) = (dir.path(), Authority::new(dir.path().join("ca.pem")));
    Authority::new(home.join("other.pem"));
    let settings = ["ssl=on", "ssl_cert_file=../tls.crt", "ssl_key_file=../tls.key"];
    let server = Postgres::start(&settings, |dir| trusted.certify("localhost", dir));
    let receiver = |host: &str, options: &str| {
        let mut command = program("receiver-svc", home);
        command.env(
            "XFER_STORE",
            format!("{}?{options}", server.url().replace("@localhost", &format!(":secret@{host}"))),
        );
        command
    };
    for (host, options) in [
        ("localhost", "sslmode=verify-full&sslrootcert=other.pem"),
        ("localhost", "sslmode=require"),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.pem"),
    ] {
        let error = receiver(host, options).args(["--listen", "unix:receiver.sock"]).run().fails(1);
        assert_has(&error, "invalid peer certificate");
        assert_lacks(&error, "secret");
    }
    let _serving = Service::start(
        receiver("localhost", "sslmode=verify-full&sslrootcert=ca.pem"),
        "unix:receiver.sock",
    );
    let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'xfer'";
    assert!(
        Postgres::connect(&server.url()).await.query_one(sql, &[]).await.unwrap().get::<_, bool>(0)
    );
}
