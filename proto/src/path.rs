//! Paths on someone else's machine. `std::path` would read them by this machine's rules.

use crate::{Invalid, limits, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Posix,
    Windows,
}

impl Style {
    /// The style of an absolute path; none for a relative one.
    pub fn of(path: &str) -> Option<Self> {
        match path.as_bytes() {
            [b'/', ..] => Some(Self::Posix),
            [b'\\', b'\\', _, ..] => Some(Self::Windows),
            [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic() => Some(Self::Windows),
            _ => None,
        }
    }
}

pub fn check_absolute(field: &str, path: &str) -> Result<(), Invalid> {
    text::check_exact(field, path, limits::PATH_BYTES)?;
    match Style::of(path) {
        Some(_) => Ok(()),
        None => {
            Err(Invalid::new(field, r"must be an absolute path, such as /srv/app or C:\src\app"))
        }
    }
}

fn separators(path: &str) -> &'static [char] {
    if Style::of(path) == Some(Style::Windows) { &['\\', '/'] } else { &['/'] }
}

fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(separators(path)).filter(|folder| !matches!(*folder, "" | "."))
}

/// The last folder of `path`, or `/` for the root.
pub fn folder_name(path: &str) -> &str {
    folders(path).next_back().unwrap_or("/")
}

/// `base` with the `/`-separated `relative` below it, spelled as `base` is.
pub fn join(base: &str, relative: &str) -> String {
    if relative.is_empty() {
        return base.to_owned();
    }
    let backslashes = Style::of(base) == Some(Style::Windows) && base.contains('\\');
    let base = base.trim_end_matches(separators(base));
    if backslashes {
        format!("{base}\\{}", relative.replace('/', "\\"))
    } else {
        [base, relative].join("/")
    }
}

/// Where a runtime that saves documents in `doc_dir` puts that of the handoff `id`.
pub fn document(doc_dir: &str, id: &str) -> String {
    join(doc_dir, &["pi-xfer-", id, ".md"].concat())
}

/// The folder in which that runtime saves the attachments of the handoff `id`.
pub fn attachments(doc_dir: &str, id: &str) -> String {
    join(doc_dir, &["pi-xfer-", id, ".files"].concat())
}

/// Where it saves the attachment `name`, which has passed its check.
pub fn attachment(doc_dir: &str, id: &str, name: &str) -> String {
    join(&attachments(doc_dir, id), name)
}

/// Where `path` lies below `root`, `/`-separated; none if it lies elsewhere.
pub fn below(root: &str, path: &str) -> Option<String> {
    let ignore_case = Style::of(root) == Some(Style::Windows);
    let same = |a: &str, b: &str| a == b || (ignore_case && a.eq_ignore_ascii_case(b));
    let mut rest = folders(path);
    folders(root)
        .all(|folder| rest.next().is_some_and(|other| same(folder, other)))
        .then(|| rest.collect::<Vec<_>>().join("/"))
        .filter(|relative| stays_inside(relative))
}

/// Whether `relative`, joined to a folder of either style, names something inside that folder.
pub(crate) fn stays_inside(relative: &str) -> bool {
    relative.split(['/', '\\']).all(|folder| folder != "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absolute_paths_have_a_style() {
        for path in [r"C:\src", "c:/src", r"\\nas\share"] {
            assert_eq!(Style::of(path), Some(Style::Windows));
        }
        for path in ["", "src", "./src", "~/src", "C:src", r"\src"] {
            assert_eq!(Style::of(path), None);
        }
    }

    #[test]
    fn a_subdirectory_crosses_between_styles() {
        let relative = below(r"c:\Src\app", r"C:\src\app\services\api\").unwrap();
        assert_eq!(join("/home/b/app/", &relative), "/home/b/app/services/api");
        assert_eq!(join(r"D:\app", &relative), r"D:\app\services\api");
        assert_eq!(join("D:/app", &relative), "D:/app/services/api");
    }

    #[test]
    fn a_path_outside_the_root_is_not_below_it() {
        assert_eq!(below("/srv/app", "/srv/app2/src"), None);
        assert_eq!(below("/srv/app", "/srv/app/../../etc"), None);
    }
}
