//! What makes a workspace or an agent valid, and how two workspaces relate.

use prost::Message;

use crate::{
    HandoffId, Invalid, Name, limits,
    path::{self, Style},
    text,
    v1::{Agent, Workspace},
};

/// How surely two checkouts are of one project, going by their remotes. The surest is greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kinship {
    /// No remote in common.
    Unrelated,
    /// Only a remote that is the origin of neither, as two projects from one template have.
    SharedUpstream,
    /// The origin of one is a remote of the other, whose own origin has another name.
    RenamedFork,
    /// A remote in common, and origins of one name: clones and forks.
    Same,
}

impl Workspace {
    /// Checks every field, and fills in `project` from the paths where it is unset.
    pub fn check(&mut self) -> Result<(), Invalid> {
        path::check_absolute("cwd", &self.cwd)?;
        if !self.root.is_empty() {
            path::check_absolute("root", &self.root)?;
        }
        text::check_exact("subdirectory", &self.subdirectory, limits::PATH_BYTES)?;
        if !path::stays_inside(&self.subdirectory) {
            return Err(Invalid::new("subdirectory", "must not hold \"..\""));
        }
        if self.project.is_empty() {
            self.project = path::folder_name(self.top()).to_owned();
        }
        for (field, value) in [
            ("project", &self.project),
            ("machine", &self.machine),
            ("machine_id", &self.machine_id),
            ("branch", &self.branch),
            ("commit", &self.commit),
            ("applied_id", &self.applied_id),
        ] {
            text::check_exact(field, value, limits::TEXT_BYTES)?;
        }
        Invalid::check_size("threads", self.threads.len(), limits::THREADS, "entries")?;
        for thread in &mut self.threads {
            HandoffId::parse("threads", thread)?;
            thread.make_ascii_lowercase();
        }
        Invalid::check_size("repos", self.repos.len(), limits::REPOS, "entries")?;
        self.repos.iter().try_for_each(|repo| Self::check_repo(repo))
    }

    /// Checks one entry of `repos`. The error leaves the value out: it may hold a password.
    pub fn check_repo(repo: &str) -> Result<(), Invalid> {
        text::check_exact("repos", repo, limits::TEXT_BYTES)?;
        let host = repo.split('/').next().unwrap_or_default();
        if host.is_empty() || host.contains('@') || repo.contains("://") {
            let rule =
                "must be host/path, such as git.example/acme/app, with no scheme or credentials";
            return Err(Invalid::new("repos", rule));
        }
        Ok(())
    }

    /// The top of the checkout, or `cwd` outside git.
    pub fn top(&self) -> &str {
        if self.root.is_empty() { &self.cwd } else { &self.root }
    }

    /// Where `cwd` lies below [`Self::top`]; empty at the top or where that is not known.
    pub fn relative_cwd(&self) -> String {
        if self.subdirectory.is_empty() {
            path::below(self.top(), &self.cwd).unwrap_or_default()
        } else {
            self.subdirectory.clone()
        }
    }

    /// Whether this checkout has sent or merged changes of `thread`.
    pub fn holds(&self, thread: &str) -> bool {
        self.threads.iter().any(|held| held == thread)
    }

    /// What names its machine in an `AcceptRequest`.
    pub fn machine_key(&self) -> &str {
        if self.machine_id.is_empty() { &self.machine } else { &self.machine_id }
    }

    /// Whether a path of one means the same to the other. In doubt, it does not.
    pub fn shares_machine(&self, other: &Self) -> bool {
        if !self.machine_id.is_empty() && !other.machine_id.is_empty() {
            return self.machine_id == other.machine_id;
        }
        !self.machine.is_empty()
            && !self.machine.eq_ignore_ascii_case("localhost")
            && self.machine.eq_ignore_ascii_case(&other.machine)
            && Style::of(&self.cwd) == Style::of(&other.cwd)
    }

    /// Forges ignore the case of a repository's path, and so does this.
    pub fn kinship(&self, other: &Self) -> Kinship {
        let has = |workspace: &Self, repo: &str| {
            workspace.repos.iter().any(|remote| remote.eq_ignore_ascii_case(repo))
        };
        let ([ours, ..], [theirs, ..]) = (&self.repos[..], &other.repos[..]) else {
            return Kinship::Unrelated;
        };
        if !self.repos.iter().any(|repo| has(other, repo)) {
            Kinship::Unrelated
        } else if path::folder_name(ours).eq_ignore_ascii_case(path::folder_name(theirs)) {
            Kinship::Same
        } else if has(other, ours) || has(self, theirs) {
            Kinship::RenamedFork
        } else {
            Kinship::SharedUpstream
        }
    }

    /// Whether the two are clones or forks of one repository.
    pub fn shares_repo(&self, other: &Self) -> bool {
        self.kinship(other) >= Kinship::RenamedFork
    }

    /// Whether mail meant for one may go to the other.
    pub fn shares_project(&self, other: &Self) -> bool {
        if self.repos.is_empty() || other.repos.is_empty() {
            self.project == other.project
        } else {
            self.shares_repo(other)
        }
    }
}

impl Agent {
    /// Checks every field, folds `name` and `description`, and returns the name.
    pub fn check(&mut self) -> Result<Name, Invalid> {
        Invalid::check_size("agent", self.encoded_len(), limits::AGENT_BYTES, "bytes")?;
        self.check_fields().map_err(|invalid| invalid.within("agent"))
    }

    fn check_fields(&mut self) -> Result<Name, Invalid> {
        let name = Name::parse("name", &self.name)?;
        self.name.make_ascii_lowercase();
        self.description = text::fold(&self.description);
        Invalid::check_size("description", self.description.len(), limits::PATH_BYTES, "bytes")?;
        if let Some(workspace) = &mut self.workspace {
            workspace.check().map_err(|invalid| invalid.within("workspace"))?;
        }
        Invalid::check_size("checkouts", self.checkouts.len(), limits::CHECKOUTS, "entries")?;
        for checkout in &mut self.checkouts {
            checkout.check().map_err(|invalid| invalid.within("checkouts"))?;
        }
        Ok(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(machine: &str, machine_id: &str, cwd: &str) -> Workspace {
        Workspace {
            cwd: cwd.into(),
            machine: machine.into(),
            machine_id: machine_id.into(),
            ..Workspace::default()
        }
    }

    #[test]
    fn a_laptop_whose_host_name_changed_is_the_same_machine() {
        assert!(on("laptop.home", "m1", "/a").shares_machine(&on("dhcp-17.cafe", "m1", "/b")));
    }

    #[test]
    fn host_names_decide_only_without_two_machine_ids() {
        assert!(on("Laptop", "m1", "/a").shares_machine(&on("laptop", "", "/b")));
        for (a, b) in [
            (on("dev", "m1", "/a"), on("dev", "m2", "/a")),
            (on("", "", "/a"), on("", "", "/a")),
            (on("localhost", "", "/a"), on("localhost", "", "/a")),
            (on("desk", "", "/mnt/c/a"), on("desk", "", r"C:\a")),
        ] {
            assert!(!a.shares_machine(&b), "{a:?} and {b:?}");
        }
    }

    #[test]
    fn forks_are_one_project_and_children_of_a_template_are_not() {
        let with = |repos: &[&str]| Workspace {
            repos: repos.iter().map(|repo| format!("git.example/{repo}")).collect(),
            ..Workspace::default()
        };
        for (ours, theirs, kinship) in [
            (&["acme/app"][..], &["Acme/App"][..], Kinship::Same),
            (&["ann/app", "acme/app"], &["bob/app", "acme/app"], Kinship::Same),
            (&["ann/app-fork", "acme/app"], &["acme/app"], Kinship::RenamedFork),
            (&["ann/shop", "acme/kit"], &["ann/blog", "acme/kit"], Kinship::SharedUpstream),
            (&["acme/app"], &["other/app"], Kinship::Unrelated),
            (&["acme/app"], &[], Kinship::Unrelated),
        ] {
            assert_eq!(with(ours).kinship(&with(theirs)), kinship, "{ours:?}, {theirs:?}");
            assert_eq!(with(theirs).kinship(&with(ours)), kinship, "{theirs:?}, {ours:?}");
        }
    }

    #[test]
    fn a_repo_with_credentials_is_refused_without_echoing_them() {
        for repo in ["https://user:secret@git.example/app", "secret@git.example/app"] {
            let message = Workspace::check_repo(repo).unwrap_err().to_string();
            assert!(message.contains("`repos`") && !message.contains("secret"), "{message}");
        }
    }
}
