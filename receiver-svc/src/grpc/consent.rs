//! `Accept`: a person lets another's mail through to their sessions.

use tonic::Status;
use xfer_proto::{
    Invalid, Name, limits, text,
    v1::{AcceptRequest, AcceptResponse, accept_request::Subject},
};

use super::{Handlers, access::Caller, history};
use crate::mailbox::{Consent, Session};

pub(super) async fn accept(
    handlers: &Handlers,
    caller: Caller,
    AcceptRequest { subject, machine, remove }: AcceptRequest,
) -> Result<AcceptResponse, Status> {
    if caller.actor().is_session {
        return Err(Status::permission_denied(
            "a session cannot accept mail; its user can, with `xfer accept` in a terminal of their own",
        ));
    }
    text::check_exact("machine", &machine, limits::TEXT_BYTES)?;
    let person = caller.person();
    let consent = match subject {
        Some(Subject::Id(id)) => Some(of_thread(handlers, &caller, &id).await?),
        Some(Subject::Person(sender)) => {
            let sender = Name::parse("person", &sender)?;
            if machine.is_empty() {
                return Err(Invalid::new("machine", "must be set, to accept a person").into());
            } else if sender == person {
                let why = format!("you are {sender}, and your own mail is never held");
                return Err(Status::invalid_argument(why));
            } else if !remove && !handlers.authority.knows(sender) {
                return Err(Status::not_found(format!("no token on this hub is {sender}'s")));
            }
            Some(Consent::Person { sender, machine: machine.clone() })
        }
        None => None,
    };
    let handoffs = match consent {
        Some(consent) => handlers.engine.set_consent(person, consent, !remove).await?,
        None => 0,
    };
    let people = handlers.engine.accepted_people(Session { person, machine }).await?;
    Ok(AcceptResponse { handoffs, people: people.iter().map(Name::to_string).collect() })
}

async fn of_thread(handlers: &Handlers, caller: &Caller, id: &str) -> Result<Consent, Status> {
    let (record, _) = history::find(handlers, caller, id).await?;
    caller.act_as(record.recipient)?;
    match record.screened_for.filter(|&reader| reader != caller.person()) {
        Some(reader) => Err(Status::permission_denied(format!(
            "`{}` is for a session of {reader}'s, so only {reader} can accept it",
            record.id
        ))),
        None => Ok(Consent::Thread(record.thread)),
    }
}
