//! Reduces every spelling of a remote to one identity, `host/path`, with no credentials.

use gix_url::Scheme;
use xfer_proto::v1::Workspace;

/// Other names that forges go by, most of them for SSH.
const HOST_ALIASES: [(&str, &str); 6] = [
    ("ssh.github.com", "github.com"),
    ("altssh.gitlab.com", "gitlab.com"),
    ("altssh.bitbucket.org", "bitbucket.org"),
    ("ssh.dev.azure.com", AZURE),
    ("vs-ssh.visualstudio.com", AZURE),
    ("www.github.com", "github.com"),
];
const AZURE: &str = "dev.azure.com";
/// What Bitbucket Data Center puts before `project/repo`, over HTTPS alone.
const BITBUCKET_PREFIXES: [&str; 3] = ["scm/", "bitbucket/scm/", "stash/scm/"];

/// `aliases` are the `(base, alias)` pairs of `url.BASE.insteadOf`, and `ssh_host` looks up an SSH
/// alias. A remote that is a local path has no identity, since it means nothing on another machine.
///
/// A remote may have several identities, since another machine may know it by the name that is
/// written, by the SSH alias, or by the host that is reached in the end.
pub(super) fn identify(
    url: &str,
    aliases: &[(String, String)],
    ssh_host: impl FnOnce(&str) -> Option<String>,
) -> Vec<String> {
    let matching = aliases.iter().filter(|(_, alias)| url.starts_with(alias));
    let rewritten = match matching.max_by_key(|(_, alias)| alias.len()) {
        Some((base, alias)) => format!("{base}{}", &url[alias.len()..]),
        None => url.to_owned(),
    };
    let as_written = reduce(url, |_| None).filter(|repo| has_real_host(repo));
    let mut repos = Vec::new();
    for repo in [as_written, reduce(&rewritten, ssh_host), reduce(&rewritten, |_| None)] {
        repos.extend(repo.filter(|repo| !repos.contains(repo)));
    }
    repos
}

/// Not so for `work` or `github.com-work`.
fn has_real_host(repo: &str) -> bool {
    let host = repo.split('/').next().unwrap_or_default();
    host.rsplit_once('.').is_some_and(|(_, last)| !last.contains(['-', '_']))
}

fn reduce(url: &str, ssh_host: impl FnOnce(&str) -> Option<String>) -> Option<String> {
    // `helper::ADDRESS` hands the address to another program, which may take a secret anywhere.
    let is_helper = url.split_once("::").is_some_and(|(name, _)| !name.contains(['/', '[']));
    let url = match url.split_once("://") {
        Some((scheme, rest)) => format!("{}://{rest}", scheme.to_ascii_lowercase()),
        None => url.to_owned(),
    };
    let url = gix_url::parse(&*url).ok().filter(|url| url.scheme != Scheme::File && !is_helper)?;
    let host = url.host()?;
    let real_host = (url.scheme == Scheme::Ssh).then(|| ssh_host(host)).flatten();
    let host = real_host.as_deref().unwrap_or(host).to_ascii_lowercase();
    let host = HOST_ALIASES.iter().find(|(alias, _)| *alias == host).map_or(&*host, |(_, web)| web);

    let path = str::from_utf8(&url.path).ok()?.split(['?', '#']).next()?.trim_matches('/');
    let stem = path.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("git"));
    let path = stem.map_or(path, |(stem, _)| stem).trim_end_matches('/');
    let repo = if host == AZURE {
        azure(path.strip_prefix("v3/").unwrap_or(path))
    } else if let Some(organization) = host.strip_suffix(".visualstudio.com") {
        azure(&format!("{organization}/{}", path.trim_start_matches("DefaultCollection/")))
    } else {
        let mut short = BITBUCKET_PREFIXES.iter().filter_map(|prefix| path.strip_prefix(prefix));
        format!("{host}/{}", short.find(|rest| rest.matches('/').count() == 1).unwrap_or(path))
    };
    // An '@' is the rest of a password with an unescaped '/' or ':'; a '\' is a Windows path.
    let is_clean =
        !path.is_empty() && !path.contains(['@', '\\']) && Workspace::check_repo(&repo).is_ok();
    is_clean.then_some(repo)
}

/// A project that has its repository's name may be left out of a URL.
fn azure(path: &str) -> String {
    let path = path.replace("%20", " ");
    match path.split('/').collect::<Vec<_>>()[..] {
        [organization, "_git", repo] => format!("{AZURE}/{organization}/{repo}/{repo}"),
        _ => format!("{AZURE}/{}", path.replace("/_git/", "/")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(url: &str) -> Vec<String> {
        identify(url, &[], |_| None)
    }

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
            assert_eq!(plain(url), ["git.example/acme/app"], "{url}");
        }
    }

    #[test]
    fn capitals_make_no_other_repo() {
        let checkout = |url| Workspace { repos: plain(url), ..Workspace::default() };
        for url in ["HTTPS://GIT.EXAMPLE/Acme/APP.GIT", "SSH://git@GIT.EXAMPLE/ACME/App.Git/"] {
            assert!(checkout(url).shares_repo(&checkout("git@git.example:acme/app")), "{url}");
        }
        assert!(plain("FILE://host.example/srv/app.git").is_empty());
    }

    #[test]
    fn a_forge_is_one_host_over_ssh_and_https() {
        for (ssh, https) in [
            ("ssh://git@ssh.github.com:443/acme/app.git", "https://github.com/acme/app"),
            (
                "git@ssh.dev.azure.com:v3/acme/shop/app",
                "https://acme@dev.azure.com/acme/shop/_git/app",
            ),
            (
                "acme@vs-ssh.visualstudio.com:v3/acme/shop/app",
                "https://acme.visualstudio.com/shop/_git/app",
            ),
            (
                "git@ssh.dev.azure.com:v3/acme/My%20Shop/app",
                "https://acme.visualstudio.com/DefaultCollection/My%20Shop/_git/app",
            ),
            ("git@ssh.dev.azure.com:v3/acme/app/app", "https://dev.azure.com/acme/_git/app"),
            ("ssh://git@git.example:7999/proj/app.git", "https://git.example/scm/proj/app.git"),
            (
                "ssh://git@git.example:7999/~ann/app.git",
                "https://git.example/bitbucket/scm/~ann/app",
            ),
            ("git@git.example:scm/app", "https://git.example/scm/app"),
        ] {
            assert_eq!(plain(ssh), [&*plain(https)[0]]);
        }
    }

    #[test]
    fn a_nickname_is_expanded_and_a_real_name_is_kept_as_well() {
        let aliases = [
            ("git@git.example:", "ex:"),
            ("git@git.example:", "git@git.example-work:"),
            ("git@work:", "wk:"),
            ("https://mirror.example/", "https://git.example/"),
        ]
        .map(|(base, alias)| (base.to_owned(), alias.to_owned()));
        let ssh_host = |host: &str| host.starts_with("work").then(|| "git.example".to_owned());
        for (prefix, hosts) in [
            ("ex:", &["git.example"][..]),
            ("git@git.example-work:", &["git.example"]),
            ("wk:", &["git.example", "work"]),
            ("git@work.git.example:", &["work.git.example", "git.example"]),
            ("https://git.example/", &["git.example", "mirror.example"]),
            ("https://work/", &["work"]),
        ] {
            let repos: Vec<_> = hosts.iter().map(|host| format!("{host}/acme/app")).collect();
            assert_eq!(identify(&format!("{prefix}acme/app"), &aliases, ssh_host), repos);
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
            assert!(plain(url).is_empty(), "{url}");
        }
    }
}
