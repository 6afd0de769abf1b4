//! The sessions of one HTTP transport, by id.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use http::StatusCode;

use super::Refusal;
use crate::peer::Route;
use crate::server::instance::Instance;
use crate::server::session::Session;

const SESSION_LIMIT: usize = 65_536;

/// A session's server-wide route.
pub(super) trait ServerWideRoute: Route + 'static {
    /// Ends its connections. The session is over, and has sent all that it had to.
    fn close(&self);
}

type Entry<W> = (Rc<Session>, Rc<W>);

pub(super) struct Table<W>(Rc<RefCell<BTreeMap<String, Entry<W>>>>);

impl<W: ServerWideRoute> Table<W> {
    pub(super) fn new() -> Self {
        Self(Rc::default())
    }

    pub(super) fn open(
        &self,
        instance: &Rc<Instance>,
        server_wide: Rc<W>,
    ) -> Result<Entry<W>, Refusal> {
        if self.0.borrow().len() >= SESSION_LIMIT {
            let reason = format!("the limit of {SESSION_LIMIT} sessions is reached");
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason));
        }
        let entry = (Session::open(instance, server_wide.clone()), server_wide);
        self.0.borrow_mut().insert(entry.0.id.clone(), entry.clone());
        let (table, (session, server_wide)) = (self.0.clone(), entry.clone());
        let clean_up = async move {
            session.ended.wait().await;
            table.borrow_mut().remove(&session.id);
            session.peer.idle().await;
            server_wide.close();
        };
        drop(sim_core::spawn(clean_up).named("session"));
        Ok(entry)
    }

    pub(super) fn find(&self, id: Option<&str>) -> Result<Entry<W>, Refusal> {
        let id = id.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "no session is named"))?;
        let entry = self.0.borrow().get(id).filter(|(session, _)| !session.ended.is_set()).cloned();
        entry.ok_or_else(Refusal::unknown_session)
    }
}

impl<W> Drop for Table<W> {
    fn drop(&mut self) {
        self.0.take().values().for_each(|(session, _)| session.end());
    }
}
