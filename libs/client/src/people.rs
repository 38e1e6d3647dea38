//! The calls about other people's mail, which is held for a session until its user accepts it.

use xfer_proto::{
    HandoffId, Name,
    v1::{
        AcceptRequest, AcceptResponse, HandoffStatus, ListHandoffsRequest, Workspace,
        accept_request::Subject,
    },
};

use crate::{Client, Result};

/// What a person lets through to their sessions.
#[derive(Debug, Clone, Copy)]
pub enum Consent<'a> {
    /// The thread that this handoff belongs to.
    Thread(HandoffId),
    /// All that this person sends, for the sessions on the machine of this workspace.
    Person(Name, &'a Workspace),
}

impl Client {
    /// The mail that is held for `name`, or else for any name that the token may see. Newest first.
    pub async fn held_mail(&self, name: Option<Name>) -> Result<Vec<HandoffStatus>> {
        let recipient = name.as_deref().unwrap_or_default().to_owned();
        let filter = ListHandoffsRequest { recipient, only_held: true, ..Default::default() };
        self.history(filter, u32::MAX).await
    }

    /// Returns how many held handoffs that let through.
    pub async fn accept(&self, consent: Consent<'_>) -> Result<u32> {
        Ok(self.call_accept(consent.into()).await?.handoffs)
    }

    /// Returns how many waiting handoffs are held again.
    pub async fn stop_accepting(&self, consent: Consent<'_>) -> Result<u32> {
        Ok(self.call_accept(AcceptRequest { remove: true, ..consent.into() }).await?.handoffs)
    }

    /// Those whose mail is accepted on the machine of `here`.
    pub async fn accepted_people(&self, here: &Workspace) -> Result<Vec<String>> {
        let request =
            AcceptRequest { machine: here.machine_key().to_owned(), ..Default::default() };
        Ok(self.call_accept(request).await?.people)
    }

    async fn call_accept(&self, request: AcceptRequest) -> Result<AcceptResponse> {
        self.ask(request, |mut rpc, r| async move { rpc.accept(r).await }).await
    }
}

impl From<Consent<'_>> for AcceptRequest {
    fn from(consent: Consent<'_>) -> Self {
        let (subject, machine) = match consent {
            Consent::Thread(id) => (Subject::Id(id.to_string()), ""),
            Consent::Person(person, here) => {
                (Subject::Person(person.to_string()), here.machine_key())
            }
        };
        Self { subject: Some(subject), machine: machine.to_owned(), remove: false }
    }
}
