//! The arithmetic of PPO: advantages, and the clipped loss with its gradient.

use super::PpoConfig;
use super::transition::SampledAction;

/// Turns an actor's outputs into the logarithms of probabilities.
pub(super) fn log_softmax(logits: &mut [f32]) {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total = logits.iter().map(|it| (it - largest).exp()).sum::<f32>().ln() + largest;
    logits.iter_mut().for_each(|it| *it -= total);
}

/// Generalised advantage estimation. `values` has one more entry than `rewards`: the value of the state after the last
/// step.
pub(super) fn advantages(rewards: &[f32], values: &[f32], config: &PpoConfig) -> Vec<f32> {
    let (mut advantages, mut later) = (vec![0.0; rewards.len()], 0.0);
    for (step, advantage) in advantages.iter_mut().enumerate().rev() {
        let td_error = rewards[step] + config.discount * values[step + 1] - values[step];
        later = td_error + config.discount * config.gae_lambda * later;
        *advantage = later;
    }
    advantages
}

/// Returns the actor's loss, and replaces `logits` with the gradient of that loss.
pub(super) fn clipped_loss(
    logits: &mut [f32],
    sampled: SampledAction,
    advantage: f32,
    config: &PpoConfig,
) -> f32 {
    log_softmax(logits);
    let ratio = (logits[sampled.action] - sampled.log_probability).exp();
    let (gain, limit) =
        (ratio * advantage, ratio.clamp(1.0 - config.clip, 1.0 + config.clip) * advantage);
    let pull = if gain <= limit { gain } else { 0.0 };
    let entropy = -logits.iter().map(|it| it.exp() * it).sum::<f32>();
    for (action, logit) in logits.iter_mut().enumerate() {
        let (probability, was_taken) = (logit.exp(), f32::from(action == sampled.action));
        *logit =
            pull * (probability - was_taken) + config.entropy * probability * (*logit + entropy);
    }
    -gain.min(limit) - config.entropy * entropy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advantages_run_from_one_step_errors_to_whole_returns() {
        let with = |gae_lambda| {
            let config = PpoConfig { discount: 0.5, gae_lambda, ..PpoConfig::default() };
            advantages(&[1.0, 2.0, 4.0], &[1.0, 1.0, 2.0, 8.0], &config)
        };
        assert_eq!(with(0.0), [0.5, 2.0, 6.0]);
        assert_eq!(with(1.0), [3.0, 5.0, 6.0]);
    }

    #[test]
    fn the_slope_is_that_of_the_loss_inside_the_clip_and_beyond_it() {
        let (config, logits) =
            (PpoConfig { entropy: 0.3, ..PpoConfig::default() }, [0.2, -0.5, 0.9]);
        let cases = [-2.5, -1.9, -1.2].into_iter().flat_map(|it| [(it, 1.5), (it, -0.7)]);
        for (log_probability, advantage) in cases {
            let sampled = SampledAction { action: 1, log_probability };
            let loss = |logits: &mut [f32]| clipped_loss(logits, sampled, advantage, &config);
            let mut slope = logits;
            loss(&mut slope);
            for (at, slope) in slope.into_iter().enumerate() {
                let [above, below] = [0.01, -0.01].map(|step| {
                    let mut moved = logits;
                    moved[at] += step;
                    loss(&mut moved)
                });
                let error = ((above - below) / 0.02 - slope).abs();
                assert!(error < 1e-3, "{log_probability} {advantage} {at}");
            }
        }
    }
}
