//! `xfer listen`: holds a name, and prints its mail or hands it to a handler.

use std::{convert::Infallible, time::Duration};

use svc_base::Drain;
use xfer_client::{Event, Inbox, Subscription};
use xfer_proto::{
    HandoffId, limits,
    v1::{Activity, SubscribeRequest},
};

use super::{
    Context,
    recv::{self, Options},
};
use crate::{
    exec::{self, Handler, InstanceFile, Memory, Queue, SavedAnswers},
    ops::{Actor, receive},
    views::output,
};

/// How soon a new branch or worktree is offered to senders.
const REFRESH: Duration = Duration::from_secs(2);
/// How long a listener that is stopping waits for the receiver.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    handler: exec::Args,
    /// Join the name's pool: each handoff goes to one listener, which works in its own checkout
    #[arg(long, conflicts_with = "no_ack")]
    shared: bool,
    #[command(flatten)]
    options: Options,
}

struct Listener {
    actor: Actor,
    receiving: receive::Options,
    acks: bool,
    subscription: Subscription,
    refresh: tokio::time::Interval,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let (Args { handler, shared, options }, workdir) = (args, context.workdir()?);
    // Even in a session's shell, a listener is a consumer of its own.
    let actor = Actor::named(&context.home, context.actor().await?.name, Some(workdir.clone()));
    actor.ensure_takes_mail(false)?;
    let (inbox, mut receiving) = (actor.inbox(options.doc_dir.as_deref())?, options.receiving());
    // An ack keeps trying, so that work which is done is not delivered again.
    let mut inbox = inbox.through(&inbox.client().with_timeout(Duration::MAX));
    let has_handler = handler.is_given();
    if has_handler {
        handler.check(&workdir).await?;
        handler.declare(&mut receiving.consumer);
    } else {
        output::ensure_stdout()?;
    }
    let files = exec::listener_path(&context.home, &inbox);
    let instance_file = match (has_handler, shared) {
        (false, _) => None,
        (true, false) => InstanceFile::open(&files, options.take_over),
        (true, true) => InstanceFile::open_in_pool(&files, workdir.path()),
    };
    if let Some(instance_id) = instance_file.as_ref().and_then(InstanceFile::instance_id) {
        inbox = inbox.with_instance(instance_id);
    }
    let keep_leases = shared || (has_handler && !options.no_ack);
    let request = SubscribeRequest {
        agent: Some(receiving.agent(&actor).await),
        take_over: options.take_over,
        // Mail that a handler has not reached can still be cancelled unseen, or go to another.
        max_unacked: match (options.no_ack, keep_leases) {
            (true, _) => limits::UNACKED,
            (false, true) => 1,
            (false, false) => limits::DEFAULT_UNACKED,
        },
        options: Some(receiving.consumer),
        shared,
        keep_leases,
        ..SubscribeRequest::default()
    };
    let stop = Drain::on_signal()?;
    let (subscription, refresh) = (inbox.subscribe(request), refresh_timer());
    let mut listener = Listener { actor, receiving, acks: !options.no_ack, subscription, refresh };

    let outcome = if has_handler {
        let handler = Handler {
            args: handler,
            inbox: inbox.through(&inbox.client().waiting_for_hub()),
            home: context.home.clone(),
            workdir,
            search: listener.receiving.search.clone(),
            xfer: std::env::current_exe()?,
            lock: instance_file.as_ref().map(InstanceFile::handler_lock),
            json: context.json,
            acks: listener.acks,
            answers: SavedAnswers(files.with_added_extension("answers")),
            is_in_pool: shared,
            needs_workdir: shared || listener.receiving.consumer.own_checkout,
            memory: Memory::default(),
        };
        listener.handle_mail(Queue::new(handler), &stop).await
    } else {
        listener.print_until(&stop, &inbox, context.json).await
    };
    drop(listener);
    let leaving = inbox.through(&inbox.client().without_retries().with_timeout(STOP_TIMEOUT));
    if keep_leases
        && leaving.leave().await.is_ok()
        && let Some(instance_file) = instance_file
    {
        instance_file.clear();
    }
    outcome
}

fn refresh_timer() -> tokio::time::Interval {
    let mut timer = tokio::time::interval_at(tokio::time::Instant::now() + REFRESH, REFRESH);
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    timer
}

impl Listener {
    /// The next event, with this agent's checkouts kept up to date meanwhile. Safe in `select!`.
    async fn next(&mut self) -> anyhow::Result<Event> {
        loop {
            tokio::select! {
                event = self.subscription.next() => return self.announce(event),
                _ = self.refresh.tick() => if self.actor.workdir.iter().all(|dir| dir.path().is_dir()) {
                    let agent = self.receiving.agent(&self.actor).await;
                    self.subscription.declare(agent, Activity::Unspecified);
                },
            }
        }
    }

    fn announce(&self, event: xfer_client::Result<Event>) -> anyhow::Result<Event> {
        match &event {
            Ok(Event::Connected) => output::remark(&format!("listening as {}", self.actor.name)),
            Ok(Event::Disconnected(error)) => {
                output::remark(&format!("{error} (trying again until it works)"));
            }
            _ => {}
        }
        event.map_err(recv::advise_take_over)
    }

    /// However it ends, no handler is still running.
    async fn handle_mail(&mut self, mut queue: Queue, stop: &Drain) -> anyhow::Result<()> {
        let outcome = loop {
            tokio::select! {
                biased;
                () = stop.started() => break Ok(()),
                event = self.next() => match event {
                    Ok(Event::Mail(mail)) => queue.push(*mail),
                    Ok(Event::Lost { id, state }) => queue.lose(id, state),
                    Ok(_) => {}
                    Err(error) => break Err(error),
                },
                Err(error) = queue.work() => break Err(error),
            }
        };
        queue.stop().await;
        outcome
    }

    async fn print_until(&mut self, stop: &Drain, inbox: &Inbox, json: bool) -> anyhow::Result<()> {
        let mut shown = Vec::new();
        let outcome = tokio::select! {
            Err(error) = self.print_mail(inbox, json, &mut shown) => Err(error),
            () = stop.started() => Ok(()),
            // Left running after its runtime has died, it would keep the name.
            () = output::reader_gone() => Ok(()),
        };
        // If this fails, they come again, marked as repeats.
        drop(tokio::time::timeout(STOP_TIMEOUT, inbox.ack(&shown)).await);
        outcome
    }

    /// `shown` holds what was printed and is still to be acked.
    async fn print_mail(
        &mut self,
        inbox: &Inbox,
        json: bool,
        shown: &mut Vec<HandoffId>,
    ) -> anyhow::Result<Infallible> {
        loop {
            // Envelopes that have already arrived share one ack.
            let event = match self.subscription.try_next().transpose() {
                Some(event) => self.announce(event)?,
                None => {
                    inbox.ack(shown).await?;
                    shown.clear();
                    self.next().await?
                }
            };
            let Event::Mail(mail) = event else { continue };
            let text =
                if json { output::to_json(&mail.envelope)? } else { mail.envelope.text + "\n" };
            // On a thread, so that a full pipe does not keep a signal from being seen.
            tokio::task::spawn_blocking(move || output::line(&text)).await??;
            shown.extend(self.acks.then_some(mail.id));
        }
    }
}
