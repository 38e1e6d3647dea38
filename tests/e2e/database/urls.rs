//! The URLs that libpq and managed providers use, against a server that asks for what they give.

use std::{fs, path::Path, process::Command};

use xfer_tests::{Authority, Postgres, Run, Service, assert_has, assert_lacks, program, scratch};

const TLS: [&str; 5] = [
    "ssl=on",
    "ssl_cert_file=../tls.crt",
    "ssl_key_file=../tls.key",
    "ssl_ca_file=../ca.pem",
    "hba_file=hba.conf",
];

/// A server named `name`, with `ca.pem` in `home` as the authority of both ends.
fn server_with_tls(home: &Path, name: &str, rules: &str) -> (Postgres, Authority) {
    let authority = Authority::new(home.join("ca.pem"));
    let server = Postgres::start(&TLS, |dir| {
        authority.certify(name, dir);
        fs::copy(&authority.ca_file, dir.join("ca.pem")).unwrap();
        fs::write(dir.join("hba.conf"), rules).unwrap();
    });
    (server, authority)
}

fn receiver(home: &Path, url: &str) -> Command {
    let mut command = program("receiver-svc", home);
    command.env("XFER_STORE", url);
    command
}

fn serves(command: Command) {
    Service::start(command, "unix:receiver.sock");
}

fn refusal(mut command: Command) -> String {
    command.args(["--listen", "unix:receiver.sock"]).run().fails(1)
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn a_client_certificate_is_shown_and_verify_ca_takes_any_name_from_its_authority() {
    let dir = scratch();
    let home = dir.path();
    let rules = "hostssl all all 127.0.0.1/32 trust clientcert=verify-ca";
    let (server, authority) = server_with_tls(home, "instance.test", rules);
    authority.certify("xfer", home);
    fs::create_dir(home.join("other")).unwrap();
    Authority::new(home.join("other/ca.pem")).certify("xfer", &home.join("other"));
    let with = |options: &str| receiver(home, &format!("{}?{options}", server.url()));
    let (trust, identity) =
        ("sslmode=verify-ca&sslrootcert=ca.pem", "sslcert=tls.crt&sslkey=tls.key");

    serves(with(&format!("{trust}&{identity}")));
    let mut by_variables = with(trust);
    by_variables.envs([("PGSSLCERT", "tls.crt"), ("PGSSLKEY", "tls.key")]);
    serves(by_variables);
    serves(with(&format!("host=instance.test&hostaddr=127.0.0.1&sslrootcert=ca.pem&{identity}")));

    for (options, cause) in [
        (trust.to_owned(), "requires a valid client certificate"),
        (format!("{trust}&sslcert=tls.crt&sslkey=other/tls.key"), "is not the key of the sslcert"),
        (format!("{trust}&sslcert=tls.crt&sslkey=lost.key"), "lost.key"),
        (
            format!("sslmode=verify-ca&sslrootcert=other/ca.pem&{identity}"),
            "invalid peer certificate",
        ),
        (format!("sslmode=verify-full&sslrootcert=ca.pem&{identity}"), "invalid peer certificate"),
    ] {
        assert_has(&refusal(with(&options)), cause);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn a_providers_url_works_with_its_password_and_options() {
    let dir = scratch();
    let home = dir.path();
    let rules = "host all xfer 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256";
    let (server, _) = server_with_tls(home, "localhost", rules);
    let admin = Postgres::connect(&server.url()).await;
    let setup = r#"CREATE USER "app@corp" PASSWORD 'p+ss/w?rd'; CREATE SCHEMA mail AUTHORIZATION "app@corp""#;
    admin.batch_execute(setup).await.unwrap();
    let url = |password: &str, options: &str| {
        let url =
            server.url().replace("postgres://xfer", &format!("postgresql://app%40corp:{password}"));
        format!(
            "{url}?sslmode=require&sslrootcert=ca.pem&options=-c%20search_path%3Dmail&{options}"
        )
    };

    for options in [
        "channel_binding=require",
        "gssencmode=disable&target_session_attrs=primary",
        "keepalives=1&keepalives_count=3&tcp_user_timeout=9000&connect_timeout=10",
        "application_name=mail&client_encoding=UTF8&sslsni=1&load_balance_hosts=random",
    ] {
        serves(receiver(home, &url("p+ss/w%3Frd", options)));
    }

    admin.query_one("SELECT version FROM mail.format", &[]).await.unwrap();
    let error = refusal(receiver(home, &url("hunter2", "")));
    assert_has(&error, "password authentication failed");
    assert_lacks(&error, "hunter2");
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; .ci/run installs them"]
async fn a_unix_socket_is_named_by_its_folder() {
    let (home, server) = (scratch(), Postgres::start(&["unix_socket_directories=.."], |_| {}));
    let url = server.url().replace("localhost", "");
    serves(receiver(
        home.path(),
        &format!("{url}?host={}&sslmode=require", server.path("").display()),
    ));
}
