//! Reduces every spelling of a remote to one identity, `host/path`, with no credentials.

use gix_url::Scheme;
use xfer_proto::v1::Workspace;

/// Forges that serve SSH under another host name than HTTPS.
const SSH_HOSTS: [(&str, &str); 5] = [
    ("ssh.github.com", "github.com"),
    ("altssh.gitlab.com", "gitlab.com"),
    ("altssh.bitbucket.org", "bitbucket.org"),
    ("ssh.dev.azure.com", AZURE),
    ("www.github.com", "github.com"),
];
const AZURE: &str = "dev.azure.com";

/// `aliases` are the `(base, alias)` pairs of `url.BASE.insteadOf`. A remote that is a local path
/// has no identity, since it means nothing on another machine.
pub(super) fn identify(url: &str, aliases: &[(String, String)]) -> Option<String> {
    // A full URL that is rewritten goes to a mirror, and is still best known by its own name.
    let as_written = reduce(url);
    if as_written
        .as_ref()
        .is_some_and(|repo| repo.split('/').next().is_some_and(|h| h.contains('.')))
    {
        return as_written;
    }
    let matching = aliases.iter().filter(|(_, alias)| url.starts_with(alias));
    match matching.max_by_key(|(_, alias)| alias.len()) {
        Some((base, alias)) => reduce(&format!("{base}{}", &url[alias.len()..])),
        None => as_written,
    }
}

fn reduce(url: &str) -> Option<String> {
    // `helper::ADDRESS` hands the address to another program, which may take a secret anywhere.
    let is_helper = url.split_once("::").is_some_and(|(name, _)| !name.contains(['/', '[']));
    let url = gix_url::parse(url).ok().filter(|url| url.scheme != Scheme::File && !is_helper)?;
    let host = url.host()?.to_ascii_lowercase();
    let host = SSH_HOSTS.iter().find(|(ssh, _)| *ssh == host).map_or(&*host, |(_, web)| web);

    let path = str::from_utf8(&url.path).ok()?.split(['?', '#']).next()?.trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
    let repo = if host == AZURE {
        format!("{host}/{}", path.strip_prefix("v3/").unwrap_or(path).replace("/_git/", "/"))
    } else {
        format!("{host}/{path}")
    };
    // An '@' is the rest of a password with an unescaped '/' or ':'; a '\' is a Windows path.
    let is_clean =
        !path.is_empty() && !path.contains(['@', '\\']) && Workspace::check_repo(&repo).is_ok();
    is_clean.then_some(repo)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_the_same_repo_without_its_secret() {
        for url in [
            "https://user:secret@git.example/acme/app.git",
            "https://secret@Git.Example:8443/acme/app/",
            "https://git.example/acme/app.git?token=secret",
            "git@git.example:acme/app",
            "git.example:/acme/app.git/",
            "ssh://git@git.example:2222/acme/app.git",
            "git+ssh://git@git.example/acme/app",
            "git://git.example/acme/app/.git",
        ] {
            assert_eq!(identify(url, &[]).as_deref(), Some("git.example/acme/app"), "{url}");
        }
    }

    #[test]
    fn a_forge_is_one_host_over_ssh_and_https() {
        for (ssh, https) in [
            ("ssh://git@ssh.github.com:443/acme/app.git", "https://github.com/acme/app"),
            (
                "git@ssh.dev.azure.com:v3/acme/shop/app",
                "https://acme@dev.azure.com/acme/shop/_git/app",
            ),
        ] {
            assert_eq!(identify(ssh, &[]).unwrap(), identify(https, &[]).unwrap());
        }
    }

    #[test]
    fn an_alias_is_expanded_but_a_mirror_is_not_followed() {
        let aliases =
            [("git@git.example:", "ex:"), ("https://mirror.example/", "https://git.example/")]
                .map(|(base, alias)| (base.to_owned(), alias.to_owned()));
        for url in ["ex:acme/app", "https://git.example/acme/app"] {
            assert_eq!(identify(url, &aliases).as_deref(), Some("git.example/acme/app"));
        }
    }

    #[test]
    fn what_has_no_safe_identity_is_left_out() {
        for url in [
            "/srv/git/app.git",
            "../app",
            "file:///srv/git/app.git",
            r"C:\git\app",
            "ext::ssh -i secret git.example",
            "user:secret@git.example:acme/app",
            "https://user:12/secret@git.example/app",
        ] {
            assert_eq!(identify(url, &[]), None, "{url}");
        }
    }
}
