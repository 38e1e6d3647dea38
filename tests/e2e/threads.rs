//! What the envelopes of a thread say, round after round.

use xfer_proto::v1::*;
use xfer_tests::{Api, Stack, Store, api::*, assert_has};

on_both_stores!(three_rounds_to_another_machine_stay_in_one_worktree);

/// A checkout of one repository, which holds the changes of `threads`.
pub(crate) fn checkout(machine: &str, root: &str, threads: &[&str]) -> Workspace {
    Workspace {
        cwd: root.into(),
        root: root.into(),
        machine: machine.into(),
        machine_id: format!("id-of-{machine}"),
        threads: threads.iter().map(ToString::to_string).collect(),
        ..workspace("app")
    }
}

/// One end of a conversation.
pub(crate) struct Party {
    pub(crate) api: Api,
    pub(crate) agent: Agent,
    pub(crate) peer: &'static str,
}

impl Party {
    pub(crate) async fn new(api: Api, name: &str, here: Workspace, peer: &'static str) -> Self {
        api.register(name).await;
        Self { api, agent: Agent { workspace: Some(here), ..agent(name) }, peer }
    }

    pub(crate) fn handoff(
        &self,
        id: &str,
        reply_to: &str,
        kind: Kind,
        from: &Workspace,
    ) -> Handoff {
        let (sender, reply_to) = (self.agent.name.clone(), reply_to.into());
        Handoff { sender, reply_to, kind: kind.into(), ..task_from(from.clone(), id, self.peer) }
    }

    async fn send(&self, id: &str, reply_to: &str, kind: Kind, from: &Workspace) -> Receipt {
        self.api.send(self.handoff(id, reply_to, kind, from)).await.unwrap()
    }

    pub(crate) async fn send_changes(&self, handoff: Handoff) -> Receipt {
        let changes = Changes {
            attachment: "pack".into(),
            snapshot: "a".repeat(40),
            files: 1,
            ..Changes::default()
        };
        let attachments = vec![attachment("pack", b"PACK")];
        let handoff = Handoff { changes: Some(changes), attachments, ..handoff };
        self.api.upload(handoff, b"PACK").await.unwrap().unwrap()
    }

    pub(crate) async fn read(&self) -> Envelope {
        let request =
            ReceiveRequest { agent: Some(self.agent.clone()), ..ReceiveRequest::default() };
        let envelope = self.api.receive(request).await.unwrap().remove(0);
        self.api.ack(&self.agent.name, &[id_of(&envelope)]).await.unwrap();
        envelope
    }
}

const TASK: Kind = Kind::Task;
const REPLY: Kind = Kind::Unspecified;

async fn parties(stack: &Stack, lead: &Workspace, worker: &Workspace) -> (Party, Party) {
    let lead = Party::new(stack.api(), "lead", lead.clone(), "worker").await;
    (lead, Party::new(stack.api(), "worker", worker.clone(), "lead").await)
}

async fn three_rounds_to_another_machine_stay_in_one_worktree(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let topic = checkout("laptop", "/srv/topic", &["t1"]);
    let worktree = checkout("desk", "/home/app-t1", &["t1"]);
    let (lead, mut worker) =
        parties(&stack, &checkout("laptop", "/srv/app", &[]), &checkout("desk", "/home/app", &[]))
            .await;

    lead.send_changes(lead.handoff("t1", "", TASK, &topic)).await;
    let text = worker.read().await.text;
    assert_has(&text, "run `xfer apply t1` in `/home/app`.");
    assert_has(&text, "`xfer reply t1 --with-changes -m TEXT`");
    worker.agent.checkouts.push(worktree.clone());

    // The second question replies to the answer to the first.
    for (question, parent, answer) in [("q1", "t1", "yes"), ("q2", "yes", "no")] {
        worker.send(question, parent, TASK, &worktree).await;
        let asked = lead.read().await;
        assert!(
            asked.edit_dir.is_empty() && !asked.text.contains("Your checkout"),
            "{}",
            asked.text
        );
        assert_has(&asked.text, &format!("`xfer reply {question} -m TEXT`"));
        lead.send(answer, question, REPLY, &topic).await;
        let answered = worker.read().await;
        assert_eq!(answered.edit_dir, "/home/app-t1");
        assert_has(&answered.text, "go on with task `t1`, which is still open");
        assert_has(&answered.text, "`xfer reply t1 --with-changes -m TEXT`");
    }

    for (task, answer, next) in [("t1", "a1", "t2"), ("t2", "a2", "t3")] {
        let receipt = worker.send_changes(worker.handoff(answer, task, REPLY, &worktree)).await;
        assert_eq!(receipt.effect(), ReplyEffect::Done);
        let text = lead.read().await.text;
        assert_has(&text, &format!("run `xfer apply {answer} --here` in `/srv/topic`"));
        assert_has(&text, &format!("`xfer reply {answer} --task -m TEXT`"));

        lead.send_changes(lead.handoff(next, answer, TASK, &topic)).await;
        let round = worker.read().await;
        assert_eq!(round.handoff().thread, "t1");
        assert_has(&round.text, &format!("run `xfer apply {next}` in `/home/app-t1`."));
        assert!(!round.text.contains("--here"), "{}", round.text);
    }

    worker.send("a3", "t3", REPLY, &worktree).await;
    lead.send("t4", "a3", TASK, &topic).await;
    assert_eq!(worker.read().await.edit_dir, "/home/app-t1");
}

#[tokio::test]
async fn a_second_local_round_points_where_the_first_did() {
    let stack = Stack::start().await;
    let (mine, theirs) =
        (checkout("laptop", "/srv/app", &[]), checkout("laptop", "/srv/other", &[]));
    let (lead, reviewer) = parties(&stack, &mine, &theirs).await;
    let (mut parent, moved) = (String::new(), checkout("laptop", "/srv/elsewhere", &[]));
    for (round, from) in [("t1", &mine), ("t2", &mine), ("t3", &moved)] {
        lead.send(round, &parent, TASK, from).await;
        let task = reviewer.read().await;
        assert_eq!(task.edit_dir, "/srv/app", "{}", task.text);
        assert_has(
            &task.text,
            "**Sender cwd**: `/srv/app` (project app on machine laptop) — make all",
        );
        assert!(!task.text.contains("--with-changes"), "{}", task.text);
        parent = format!("{round}-findings");
        reviewer.send(&parent, round, REPLY, &theirs).await;
    }
    assert_eq!(lead.send("again", &parent, REPLY, &mine).await.effect(), ReplyEffect::NoTask);
    assert_has(&reviewer.read().await.text, "take note. Do not reply. ");
}

#[tokio::test]
async fn work_that_began_without_changes_goes_on_in_the_checkout_that_has_it() {
    let stack = Stack::start().await;
    let (mine, theirs) = (checkout("laptop", "/srv/app", &[]), checkout("desk", "/home/app", &[]));
    let (lead, mut worker) = parties(&stack, &mine, &theirs).await;
    lead.send("t1", "", TASK, &mine).await;
    let text = worker.read().await.text;
    assert_has(&text, "`/home/app` is the same repository");
    assert_has(&text, "On this machine, \"here\" means that directory.");
    assert_has(&text, "`xfer reply t1 --with-changes -m TEXT`");

    let theirs = checkout("desk", "/home/app", &["t1"]);
    worker.agent.workspace = Some(theirs.clone());
    worker.send_changes(worker.handoff("a1", "t1", REPLY, &theirs)).await;
    assert_has(&lead.read().await.text, "run `xfer apply a1 --here` in `/srv/app`");
    lead.send_changes(lead.handoff("t2", "a1", TASK, &mine)).await;
    assert_has(&worker.read().await.text, "run `xfer apply t2 --here` in `/home/app`");
}

#[tokio::test]
async fn a_retry_is_a_duplicate_though_its_checkout_has_moved_on() {
    let stack = Stack::start().await;
    let before = checkout("laptop", "/srv/app", &[]);
    let (lead, _) = parties(&stack, &before, &before).await;
    lead.send("t1", "", Kind::Unspecified, &before).await;
    let after = Workspace {
        applied_id: "a0".into(),
        dirty: Some(true),
        ..checkout("laptop", "/srv/app", &["t1"])
    };
    assert!(lead.send("t1", "", TASK, &after).await.duplicate);
}
