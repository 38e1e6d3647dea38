//! Lists handoffs, a page at a time.

use xfer_proto::{
    HandoffId, Name, limits,
    v1::{HandoffStatus, ListHandoffsRequest},
};

use crate::{Client, Result};

/// The handoffs that pass a filter, newest first and without documents.
pub struct History<'a> {
    client: &'a Client,
    /// None after the last page.
    request: Option<ListHandoffsRequest>,
    page: std::vec::IntoIter<HandoffStatus>,
}

impl History<'_> {
    pub async fn next(&mut self) -> Result<Option<HandoffStatus>> {
        while self.page.len() == 0
            && let Some(request) = &self.request
        {
            let page = self
                .client
                .ask(request.clone(), |mut rpc, r| async move { rpc.list_handoffs(r).await })
                .await?;
            let (page_token, page_size) = (page.next_page_token, limits::PAGE_SIZE);
            self.request = (!page_token.is_empty()).then(|| ListHandoffsRequest {
                page_token,
                page_size,
                ..request.clone()
            });
            self.page = page.statuses.into_iter();
        }
        Ok(self.page.next())
    }
}

impl Client {
    /// Mail that is held is listed too, except for a session.
    pub fn list(&self, filter: ListHandoffsRequest) -> History<'_> {
        let filter = ListHandoffsRequest { with_held: !self.is_session, ..filter };
        History { client: self, request: Some(filter), page: Default::default() }
    }

    /// The newest `limit` handoffs that pass `filter`, newest first.
    pub async fn history(
        &self,
        filter: ListHandoffsRequest,
        limit: u32,
    ) -> Result<Vec<HandoffStatus>> {
        let page_size = limit.min(limits::PAGE_SIZE);
        let (mut history, mut statuses) =
            (self.list(ListHandoffsRequest { page_size, ..filter }), Vec::new());
        while statuses.len() < limit as usize
            && let Some(status) = history.next().await?
        {
            statuses.push(status);
        }
        Ok(statuses)
    }

    /// The handoffs that answer `id` or pass it on, newest first.
    pub async fn replies(&self, id: HandoffId) -> Result<Vec<HandoffStatus>> {
        let filter = ListHandoffsRequest { reply_to: id.to_string(), ..Default::default() };
        self.history(filter, u32::MAX).await
    }

    /// The tasks from `name` or to it that still need an answer, newest first.
    pub async fn open_tasks(&self, name: Name) -> Result<Vec<HandoffStatus>> {
        let party = name.to_string();
        let filter = ListHandoffsRequest { party, only_open: true, ..Default::default() };
        self.history(filter, u32::MAX).await
    }
}
