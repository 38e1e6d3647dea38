//! The logs of handlers' runs: one for each job, bounded in size, number and age.

use std::{
    cmp::Reverse,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use svc_base::{Home, home};

const LOG_BYTES: u64 = 8 << 20;
const TOTAL_BYTES: u64 = 256 << 20;
const FILES: usize = 1000;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const CUT: &[u8] = b"[xfer: the start of this log was dropped]\n";

pub(crate) fn folder(home: &Home) -> PathBuf {
    home.dir().join("run-logs")
}

pub(crate) fn path(home: &Home, id: &str) -> PathBuf {
    folder(home).join(format!("{id}.log"))
}

/// The log of the job `id`, if a handler has run it on this machine.
pub(crate) fn find(home: &Home, id: &str) -> Option<PathBuf> {
    Some(path(home, id)).filter(|path| path.is_file())
}

pub(crate) struct RunLog(File);

impl RunLog {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        home::create_parent(path)?;
        File::options().read(true).append(true).create(true).open(path).map(Self)
    }

    /// A log that grows too long keeps its end.
    pub(crate) fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut file = &self.0;
        file.write_all(bytes)?;
        let size = file.metadata()?.len();
        if size > LOG_BYTES {
            let mut end = vec![0; LOG_BYTES as usize / 2];
            file.read_exact_at(&mut end, size - LOG_BYTES / 2)?;
            file.set_len(0)?;
            file.write_all(&[CUT, &end].concat())?;
        }
        Ok(())
    }

    /// Adds a line of xfer's own, with the time.
    pub(crate) fn note(&self, text: &str) -> io::Result<()> {
        let now = humantime::format_rfc3339_seconds(SystemTime::now());
        self.append(format!("[xfer {now}: {text}]\n").as_bytes())
    }
}

/// Deletes the oldest files that are past a limit, except those that a run has locked.
pub(crate) fn delete_old(home: &Home) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder(home))? {
        let entry = entry?;
        // Another listener may be deleting it.
        if let Ok(facts) = entry.metadata() {
            files.push((Reverse(facts.modified()?), facts.len(), entry.path()));
        }
    }
    files.sort();
    let mut total = 0;
    for (number, (Reverse(changed), size, path)) in files.into_iter().enumerate() {
        total += size;
        let is_old = changed.elapsed().is_ok_and(|age| age > KEPT_FOR);
        if (is_old || number >= FILES || total > TOTAL_BYTES)
            && let Ok(file) = File::open(&path)
            && file.try_lock().is_ok()
        {
            drop(fs::remove_file(path));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_end_and_old_logs_go_unless_they_are_in_use() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path().into());
        let open = |id| RunLog::open(&path(&home, id)).unwrap();
        let long = open("long");
        (0..9).for_each(|_| long.append(&vec![b'.'; 1 << 20]).unwrap());
        long.append(b"the end").unwrap();
        let kept = fs::read(path(&home, "long")).unwrap();
        assert!(kept.starts_with(CUT) && kept.ends_with(b"the end"));
        assert!(kept.len() as u64 <= LOG_BYTES);

        let (old, in_use, large) = (open("old"), open("in-use"), open("large"));
        in_use.0.lock().unwrap();
        large.0.set_len(TOTAL_BYTES).unwrap();
        for (log, age) in [(&old, 2 * KEPT_FOR), (&in_use, 2 * KEPT_FOR), (&large, KEPT_FOR / 2)] {
            log.0.set_modified(SystemTime::now() - age).unwrap();
        }
        delete_old(&home).unwrap();
        let left = ["long", "old", "in-use", "large"].map(|id| find(&home, id).is_some());
        assert_eq!(left, [true, false, true, false]);
    }
}
