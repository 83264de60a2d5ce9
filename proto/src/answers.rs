//! The kinds of answer that an agent gives.

use refute_history::CommandOutcome;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Captured, Closed, Discovery, HandedOver, Health, LeaderAnswer, Lifted, Loaded, Location,
    Matched, Readiness, Watched,
};

/// A type with which some [`Request`](crate::Request) is answered.
pub trait AnswerBody: DeserializeOwned {
    #[doc(hidden)]
    fn into_body(self) -> Body;

    /// Nothing, if the answer is of another kind.
    #[doc(hidden)]
    fn of_body(body: &Body) -> Option<Self>;
}

macro_rules! bodies {
    ($($variant:ident($kind:ty),)+) => {
        /// In JSON it is only its content, since the request says what that is.
        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub enum Body {
            $($variant($kind),)+
        }

        $(impl AnswerBody for $kind {
            fn into_body(self) -> Body {
                Body::$variant(self)
            }

            fn of_body(body: &Body) -> Option<Self> {
                let Body::$variant(content) = body else {
                    return None;
                };
                Some(Clone::clone(content))
            }
        })+
    };
}

bodies! {
    Done(()),
    Discovery(Discovery),
    Location(Location),
    Prepared(Option<CommandOutcome>),
    Readiness(Readiness),
    Leader(LeaderAnswer),
    Loaded(Loaded),
    Command(CommandOutcome),
    Armed(Option<String>),
    Matched(Option<Matched>),
    Watched(Watched),
    Lifted(Option<Lifted>),
    Ports(Vec<u16>),
    Captured(Captured),
    Health(Health),
    Closed(Closed),
    HandedOver(HandedOver),
}
