//! The untracked files that stay behind unless they are added to git.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use gix_glob::wildmatch::Mode;

use crate::{
    checkout::{Checkout, remove_folder},
    error::Result,
    git::{self, Git},
};

/// Each matches the end of a path.
const SECRETS: [&str; 31] = [
    ".env",
    ".env[._-]*",
    "*.env",
    ".envrc",
    ".dev.vars",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "*.key",
    "*.pem",
    "*.p12",
    "*.pfx",
    "*.ppk",
    "*.jks",
    "*.keystore",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    "credentials.json",
    ".aws/credentials",
    ".docker/config.json",
    ".kube/config",
    "kubeconfig",
    "secrets.json",
    "secrets.[ty]*ml",
    "*.tfstate*",
    "*.tfvars",
];
/// A file with one of these words in its name shows what to fill in.
const SAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];
/// A private key is looked for this far into a file.
const SEARCHED_BYTES: u64 = 4096;

/// Whether the file `path` below `root` is of a kind that usually holds a secret.
pub(crate) fn looks_secret(root: &Path, path: &Path) -> bool {
    has_secret_name(path) || holds_private_key(&root.join(path))
}

fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    if name.split(['.', '-', '_']).any(|word| SAMPLES.contains(&word)) {
        return false;
    }
    let in_folder = path.iter().rev().nth(1).map(|folder| Path::new(folder).join(&name));
    let in_folder = in_folder.unwrap_or_default();
    SECRETS.iter().any(|pattern| {
        let end =
            if pattern.contains('/') { in_folder.as_os_str().as_bytes() } else { name.as_bytes() };
        gix_glob::wildmatch(pattern.as_bytes().into(), end.into(), Mode::empty())
    })
}

fn holds_private_key(file: &Path) -> bool {
    let mut start = Vec::new();
    // A file that cannot be read fails the packing later, with git's own words.
    let is_read = file.symlink_metadata().is_ok_and(|found| found.is_file())
        && File::open(file).and_then(|f| f.take(SEARCHED_BYTES).read_to_end(&mut start)).is_ok();
    is_read
        && String::from_utf8_lossy(&start).lines().any(|line| {
            // A cloud's key file has the key as a JSON string.
            let value = line.split_once("\"private_key\":").map_or(line, |(_, value)| value);
            let label =
                value.trim_start_matches([' ', '"', '\u{feff}']).strip_prefix("-----BEGIN ");
            label
                .and_then(|label| label.split('-').next())
                .is_some_and(|l| l.contains("PRIVATE KEY"))
        })
}

/// Copies the `.gitignore` files in `git`'s index to `folder`, unless an earlier round has.
pub(crate) fn save_ignore_files(git: &Git, folder: &Path) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let draft = folder.with_extension("new");
    remove_folder(&draft)?;
    fs::create_dir_all(&draft)?;
    let files = git.bytes(&["ls-files", "-z", "--sparse", "--", ":(glob)**/.gitignore"])?;
    let files = git::fields(&files).map(git::path);
    for file in
        files.filter(|file| git.root().join(file).symlink_metadata().is_ok_and(|f| f.is_file()))
    {
        fs::create_dir_all(draft.join(file.parent().unwrap_or(&file)))?;
        fs::copy(git.root().join(&file), draft.join(file))?;
    }
    Ok(fs::rename(draft, folder)?)
}

/// Those of `paths` that the `.gitignore` files in `folder` name.
pub(crate) fn ignored_by(
    folder: &Path,
    checkout: &Checkout,
    paths: &[PathBuf],
) -> Result<HashSet<PathBuf>> {
    if paths.is_empty() || !folder.exists() {
        return Ok(HashSet::new());
    }
    let git = Git::at(folder)
        .with_variable("GIT_DIR", &checkout.repository.git_dir)
        .with_variable("GIT_WORK_TREE", folder);
    // Without the "./", a name that begins with ':' would be a pattern.
    let plain: Vec<_> = paths.iter().map(|path| Path::new(".").join(path)).collect();
    let mut check = git.command(&["check-ignore", "--no-index", "-z", "--stdin"]);
    let output = check.stdin(git::stdin(&git::joined(&plain))?).output()?;
    if output.status.code() == Some(1) {
        return Ok(HashSet::new());
    }
    Ok(git::fields(&git::checked("check-ignore", output)?).map(|p| git::path(&p[2..])).collect())
}
