//! How the boards of several ports share a thread.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use tokio::task::{unconstrained, yield_now};

/// A board, whatever its service.
pub trait Turns: Send {
    /// Works briefly, and says whether it wants another turn. If not, `context` is woken when it does.
    fn take_turn(&mut self, context: &mut Context<'_>) -> io::Result<bool>;
}

/// Each round goes in the order of `boards`. With a task for each, Tokio would begin with the one
/// that was woken last, and give one that had just yielded a second turn.
pub async fn take_turns(mut boards: Vec<Box<dyn Turns>>) -> io::Result<Infallible> {
    loop {
        let round = poll_fn(|context| {
            let mut wants_more = false;
            for board in &mut boards {
                wants_more |= board.take_turn(context)?;
            }
            if wants_more { Poll::Ready(io::Result::Ok(())) } else { Poll::Pending }
        });
        // Tokio's budget is meant for one conversation, and would run out amid these.
        unconstrained(round).await?;
        yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;

    /// Notes its name at each turn, and fails at its last.
    struct Player {
        name: char,
        is_busy: bool,
        turns_left: u32,
        order: Arc<Mutex<String>>,
    }

    impl Turns for Player {
        fn take_turn(&mut self, _: &mut Context<'_>) -> io::Result<bool> {
            self.order.lock().unwrap().push(self.name);
            self.turns_left -= 1;
            if self.turns_left == 0 { Err(io::ErrorKind::Other.into()) } else { Ok(self.is_busy) }
        }
    }

    #[tokio::test]
    async fn each_board_has_one_turn_in_a_round_whichever_is_busy() {
        for busy in ['a', 'b'] {
            let order = Arc::default();
            let boards = ['a', 'b'].map(|name| -> Box<dyn Turns> {
                let order = Arc::clone(&order);
                Box::new(Player { name, is_busy: name == busy, turns_left: 4, order })
            });
            take_turns(boards.into()).await.unwrap_err();
            assert_eq!(*order.lock().unwrap(), "abababa");
        }
    }
}
