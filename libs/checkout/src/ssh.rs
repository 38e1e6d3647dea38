//! Reads which host an alias in `~/.ssh/config` stands for. `ssh -G` could run a program.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::sources::{self, Sources};

/// The `HostName` that ssh would use for `alias`. `Match` blocks are passed over.
pub(super) fn host_name(alias: &str, sources: &mut Sources) -> Option<String> {
    let dir = sources::home().join(".ssh");
    search(&dir.join("config"), &dir, alias, sources)
}

fn search(file: &Path, dir: &Path, alias: &str, sources: &mut Sources) -> Option<String> {
    let contents = sources.read(file)?;
    let mut applies = true;
    for line in String::from_utf8_lossy(&contents).trim_start_matches('\u{feff}').lines() {
        let words = line.split([' ', '\t', '=']).map(|word| word.trim_matches('"'));
        let mut words = words.filter(|word| !word.is_empty()).take_while(|w| !w.starts_with('#'));
        match &*words.next().unwrap_or_default().to_ascii_lowercase() {
            "host" => applies = is_selected(alias, &words.collect::<Vec<_>>()),
            "match" => applies = false,
            "hostname" if applies => return Some(words.next()?.replace("%h", alias)),
            "include" if applies => {
                let mut files = words.flat_map(|word| expand(&sources::resolve(dir, word)));
                if let Some(found) = files.find_map(|file| search(&file, dir, alias, sources)) {
                    return Some(found);
                }
            }
            _ => {}
        }
    }
    None
}

fn is_selected(alias: &str, patterns: &[&str]) -> bool {
    let fits = |pattern: &str| sources::fits(pattern, alias, true);
    patterns.iter().any(|pattern| fits(pattern))
        && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}

/// The files that fit a path whose last part may be a glob, in order.
fn expand(glob: &Path) -> Vec<PathBuf> {
    let entries = glob.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten();
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| sources::fits(&glob.to_string_lossy(), &file.to_string_lossy(), false));
    files.sort();
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_host_name_that_applies_wins() {
        let dir = tempfile::tempdir().unwrap();
        let config = "\u{feff}Include *.conf\r\nMatch exec true\r\n  HostName wrong.example\r\n\
                      Host home work # mine\r\n\thostname = \"git.example\"\r\n\
                      Host lab* !lab2\r\n  HostName %h.example\r\nHost work\r\n  HostName late";
        fs::write(dir.path().join("config"), config).unwrap();
        fs::write(dir.path().join("a.conf"), "Host home\nHostName home.example\nInclude config")
            .unwrap();
        let host =
            |alias| search(&dir.path().join("config"), dir.path(), alias, &mut Sources::default());
        assert_eq!(
            ["work", "home", "lab1", "lab2", "mine"].map(|alias| host(alias).unwrap_or_default()),
            ["git.example", "home.example", "lab1.example", "", ""]
        );
    }
}
