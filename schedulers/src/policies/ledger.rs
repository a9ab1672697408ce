//! Ledgers: what a queue or a user has held over time, against what it could have run alone.

use std::f64::consts::LN_2;
use std::time::Duration;

use spinnery_records::Timestamp;

/// What a tenant used and was entitled to: either two asset shares, or their integrals over
/// seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// What was granted (U).
    pub used: f64,
    /// The demand that would have fitted in its static share (E).
    pub entitled: f64,
}

/// A tenant's [`Usage`] over time, with exponential decay. It is written only when its rates
/// change, and can be read for any time in between.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ledger {
    total: Usage,
    as_of: Timestamp,
    pub rates: Usage,
    pub half_life: Option<Duration>,
    /// What `used` would be without decay, since the ResourceManager started.
    spent: f64,
}

impl Usage {
    /// These totals after `seconds` more at `rates`, without decay.
    pub fn ahead(self, rates: Usage, seconds: f64) -> Usage {
        Usage {
            used: self.used + rates.used * seconds,
            entitled: self.entitled + rates.entitled * seconds,
        }
    }

    /// The ratio of used to entitled, which is below 1 for a tenant that has lost by sharing.
    pub fn beta(self) -> f64 {
        if self.entitled > 0.0 { self.used / self.entitled } else { 1.0 }
    }
}

impl Ledger {
    pub fn new(total: Usage, as_of: Timestamp, half_life: Option<Duration>) -> Self {
        Ledger { total, as_of, half_life, ..Ledger::default() }
    }

    /// The totals at `now`. A clock that went backwards counts as no time.
    pub fn at(&self, now: Timestamp) -> Usage {
        let elapsed = now.since(self.as_of);
        let kept = 1.0 - self.decay() * self.weigh(elapsed);
        let Usage { used, entitled } = self.total;
        let kept = Usage { used: used * kept.max(0.0), entitled: entitled * kept.max(0.0) };
        kept.ahead(self.rates, self.weigh(elapsed))
    }

    pub fn spent_by(&self, now: Timestamp) -> f64 {
        self.spent + self.rates.used * now.since(self.as_of).as_secs_f64()
    }

    /// Adds the time up to `now` to the totals. The rates and the half-life may be changed after
    /// that.
    pub fn advance(&mut self, now: Timestamp) {
        if now != self.as_of {
            self.total = self.at(now);
            self.spent = self.spent_by(now);
            self.as_of = now;
        }
    }

    /// Adds an asset share that was held from `since` to `now`, as both used and entitled. It keeps
    /// counting so until the rates are next set, as nothing is placed just after a restart.
    pub fn charge_both(&mut self, asset: f64, since: Timestamp, now: Timestamp) {
        self.advance(now);
        let rates = Usage { used: asset, entitled: asset };
        self.total = self.total.ahead(rates, self.weigh(now.since(since)));
        self.spent += asset * now.since(since).as_secs_f64();
        self.rates = self.rates.ahead(rates, 1.0);
    }

    /// The seconds until a total of `lead` has fallen to zero, while `rate` is subtracted from it.
    pub fn seconds_to_close(&self, lead: f64, rate: f64) -> Option<f64> {
        let decay = self.decay();
        let undecayed = lead.max(0.0) / rate;
        (rate > 0.0)
            .then(|| if decay > 0.0 { (undecayed * decay).ln_1p() / decay } else { undecayed })
    }

    /// The decay constant, per second.
    fn decay(&self) -> f64 {
        self.half_life.map_or(0.0, |half_life| LN_2 / half_life.as_secs_f64().max(1e-3))
    }

    /// The seconds that `elapsed` counts for after decay.
    fn weigh(&self, elapsed: Duration) -> f64 {
        let decay = self.decay();
        let seconds = elapsed.as_secs_f64();
        if decay > 0.0 { -(-decay * seconds).exp_m1() / decay } else { seconds }
    }
}
