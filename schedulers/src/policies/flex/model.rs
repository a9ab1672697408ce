//! Predicts each candidate's efficiency, and chooses the one that serves the goal best.

use spinnery_conf::queues::Goal;

use crate::policies::TOLERANCE;

/// Efficiencies this close to the best are as good as it.
const AS_EFFICIENT: f64 = 0.01;
pub(super) const FEATURES: usize = 4;

/// The predicted efficiency and fairness loss of one candidate.
#[derive(Clone, Copy)]
pub(super) struct Forecast {
    pub efficiency: f64,
    pub loss: f64,
}

/// The position of the candidate to run, or `None` if a forecast is not a finite number.
pub(super) fn choose(goal: Goal, forecasts: &[Forecast], drf_efficiency: f64) -> Option<usize> {
    if !forecasts
        .iter()
        .all(|forecast| (forecast.efficiency + forecast.loss + drf_efficiency).is_finite())
    {
        return None;
    }
    let all: Vec<(usize, &Forecast)> = forecasts.iter().enumerate().collect();
    let meets_goal = |(_, forecast): &(usize, &Forecast)| match goal {
        Goal::MaxLoss(most) => forecast.loss <= most + TOLERANCE,
        Goal::MinGain(gain) => forecast.efficiency >= (1.0 + gain) * drf_efficiency - TOLERANCE,
    };
    let meeting: Vec<_> = all.iter().copied().filter(meets_goal).collect();
    match (goal, meeting.is_empty()) {
        (Goal::MaxLoss(_), false) => most_efficient(meeting),
        (Goal::MaxLoss(_), true) => least_loss(all),
        (Goal::MinGain(_), false) => least_loss(meeting),
        (Goal::MinGain(_), true) => most_efficient(all),
    }
}

fn most_efficient(mut among: Vec<(usize, &Forecast)>) -> Option<usize> {
    let best = among.iter().map(|(_, forecast)| forecast.efficiency).reduce(f64::max)?;
    among.retain(|(_, forecast)| forecast.efficiency >= best - AS_EFFICIENT - TOLERANCE);
    least_loss(among)
}

fn least_loss(among: Vec<(usize, &Forecast)>) -> Option<usize> {
    let least = among.iter().map(|(_, forecast)| forecast.loss).reduce(f64::min)?;
    among
        .into_iter()
        .find(|(_, forecast)| forecast.loss <= least + TOLERANCE)
        .map(|(position, _)| position)
}

/// A linear model of a candidate's real efficiency, which learns by recursive least squares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Model {
    pub weights: [f64; FEATURES],
    pub covariance: [[f64; FEATURES]; FEATURES],
}

impl Model {
    pub fn predict(&self, features: &[f64; FEATURES]) -> f64 {
        dot(&self.weights, features)
    }

    pub fn learn(&mut self, features: &[f64; FEATURES], measured: f64) {
        let spread = self.covariance.map(|row| dot(&row, features));
        let gain = spread.map(|term| term / (1.0 + dot(&spread, features)));
        let error = measured - self.predict(features);
        for (row, gain) in gain.into_iter().enumerate() {
            self.weights[row] += gain * error;
            self.covariance[row].iter_mut().zip(spread).for_each(|(cell, by)| *cell -= gain * by);
        }
        if !self.is_finite() {
            *self = Model::default();
        }
    }

    pub fn is_finite(&self) -> bool {
        self.weights.iter().chain(self.covariance.as_flattened()).all(|value| value.is_finite())
    }
}

/// A new model predicts its second feature, which is the dry run's efficiency.
impl Default for Model {
    fn default() -> Self {
        let row = |row| std::array::from_fn(|column| if row == column { 0.1 } else { 0.0 });
        Model { weights: [0.0, 1.0, 0.0, 0.0], covariance: std::array::from_fn(row) }
    }
}

fn dot(a: &[f64; FEATURES], b: &[f64; FEATURES]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_learns_that_dry_runs_promise_too_much() {
        let mut model = Model::default();
        let features = |dry: f64| [1.0, dry, 0.5, 1.0];
        assert_eq!(model.predict(&features(0.9)), 0.9);
        for round in 0..500 {
            let dry = 0.7 + f64::from(round % 4) / 10.0;
            model.learn(&features(dry), dry - 0.1);
        }
        assert!((model.predict(&features(0.9)) - 0.8).abs() < 0.005);
    }

    #[test]
    fn a_goal_that_none_meets_is_missed_by_the_least() {
        let forecasts = [(0.8, 0.3), (0.9, 0.2), (0.95, 0.5), (0.945, 0.4)]
            .map(|(efficiency, loss)| Forecast { efficiency, loss });
        assert_eq!(choose(Goal::MaxLoss(0.1), &forecasts, 0.8), Some(1));
        assert_eq!(choose(Goal::MinGain(0.5), &forecasts, 0.8), Some(3));
        assert_eq!(choose(Goal::MinGain(0.5), &forecasts, f64::NAN), None);
    }
}
