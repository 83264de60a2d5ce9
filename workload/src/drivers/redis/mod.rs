//! Redis and Valkey, alone or behind Sentinel.

mod link;
mod models;
mod sentinel;

use std::sync::Arc;

use async_trait::async_trait;
use redis::cmd;
use refute_history::{ClientRoute, Model};
use schemars::JsonSchema;
use serde::Deserialize;

use self::link::{Link, texts};
use self::models::Client;
use self::sentinel::{Sentinel, Sentinels};
use super::{Built, Protocol};
use crate::driver::{Connection, Driver, OpError};
use crate::generators::InitialAccounts;
use crate::wire::{Access, Dialer, Login};
use crate::{Endpoint, LoadSpec};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Settings {
    #[serde(flatten)]
    access: Access,
    /// Asks Sentinel for the primary at each connection, instead of using the client's own node.
    sentinel: Option<Sentinel>,
    /// Follows each write with WAIT, and calls it `ok` only once this many replicas have it.
    wait: Option<u32>,
    /// For `lease`: whether the resource checks the token of each `use`.
    #[serde(default = "super::yes")]
    fencing: bool,
}

impl Protocol for Settings {
    const NAME: &str = "redis";
    const ABOUT: &str = "Redis or Valkey, on the client's own node or found through Sentinel.";
    const MODELS: &[Model] = Model::BUILT_IN;
    const FINDS_LEADER: bool = true;

    fn build(self, spec: &LoadSpec, endpoint: &Endpoint) -> Built {
        let dialer = self.access.dialer(endpoint, 6379)?;
        let sentinels = self.sentinel.as_ref();
        let sentinels = sentinels.map(|sentinel| Sentinels::new(sentinel, &dialer, endpoint));
        Ok(Arc::new(Redis {
            login: self.access.login(endpoint)?,
            sentinels: sentinels.transpose()?,
            initial: InitialAccounts::of(spec)?,
            spec: spec.clone(),
            settings: self,
            dialer,
        }))
    }
}

struct Redis {
    settings: Settings,
    spec: LoadSpec,
    dialer: Dialer,
    login: Login,
    sentinels: Option<Sentinels>,
    initial: InitialAccounts,
}

/// The reply to ROLE.
struct Role(Vec<String>);

impl Role {
    async fn of(link: &mut Link) -> Result<Role, OpError> {
        Ok(Role(texts(&link.send(&cmd("ROLE")).await?)))
    }

    fn is_primary(&self) -> bool {
        self.0.first().is_some_and(|role| role == "master")
    }

    /// The host and port of the primary, once a replica has its data.
    fn follows(&self) -> Option<(&str, &str)> {
        match self.0.as_slice() {
            [_, host, port, state, ..] if state == "connected" => Some((host, port)),
            _ => None,
        }
    }
}

impl Redis {
    async fn link(&self) -> Result<Link, OpError> {
        let Some(sentinels) = &self.sentinels else {
            return Link::open(&self.dialer, &self.login).await;
        };
        let mut link = Link::open(&sentinels.primary().await?, &self.login).await?;
        match Role::of(&mut link).await?.is_primary() {
            true => Ok(link),
            false => Err(OpError::fail(
                "Sentinel names a server that is not a primary",
            )),
        }
    }
}

#[async_trait]
impl Driver for Redis {
    fn route(&self) -> ClientRoute {
        match self.sentinels {
            Some(_) => ClientRoute::AnyNode,
            None => self.dialer.route(),
        }
    }

    async fn open(self: Arc<Self>, client: u32) -> Result<Box<dyn Connection>, OpError> {
        let link = self.link().await?;
        Ok(Box::new(Client::new(self, link, client)))
    }

    async fn initialise(self: Arc<Self>) -> Result<(), OpError> {
        for ledger in &self.initial.ledgers {
            let mut open = cmd("HSET");
            open.arg(ledger);
            for account in &self.initial.accounts {
                open.arg(account).arg(self.initial.balance);
            }
            self.link().await?.send(&open).await?;
        }
        Ok(())
    }

    async fn is_leader(self: Arc<Self>) -> Result<bool, OpError> {
        let mut link = Link::open(&self.dialer, &self.login).await?;
        Ok(Role::of(&mut link).await?.is_primary())
    }

    async fn settled(self: Arc<Self>) -> Result<(), OpError> {
        if let Some(sentinels) = &self.sentinels {
            return sentinels.agree(&self.login).await;
        }
        let mut link = self.link().await?;
        // This fails while the server is loading its data.
        link.send(cmd("EXISTS").arg(&self.spec.key_prefix)).await?;
        let role = Role::of(&mut link).await?;
        match role.is_primary() || role.follows().is_some() {
            true => Ok(()),
            false => Err(OpError::fail("the replica has not reached its primary")),
        }
    }
}
