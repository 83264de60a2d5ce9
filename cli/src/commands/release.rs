//! `refute release`

use refute_history::text::printable;

use crate::exit::{Exit, Failure};
use crate::output::{Output, counted};
use crate::remote::Coordinator;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  refute release --coordinator https://ci.internal:7700 --pki alice"
)]
pub struct Arguments {
    #[command(flatten)]
    coordinator: Coordinator,
}

impl Arguments {
    pub fn run(self, output: &Output) -> Result<Exit, Failure> {
        let released = self
            .coordinator
            .ask(async |client| Ok(client.release().await?))?;
        output.result(&released, || match &released.hold {
            Some(hold) => printable(&format!(
                "Released the queue, with {} in it. It was {hold}",
                counted(released.queued, "run")
            )),
            None => "The queue was not held".to_owned(),
        });
        Ok(Exit::Pass)
    }
}
