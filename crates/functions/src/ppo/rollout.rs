//! Plays one environment, and works out what each step teaches.

use tailfit_learn::Random;

use super::loss::advantages;
use super::transition::{Choice, Lesson};
use super::{ActorCritic, Ending, Environment, Settings};

/// Rewards are scaled so that the value of one a step, for ever, is this.
const LARGEST_VALUE: f32 = 10.0;

/// The lessons for each brain.
pub(super) fn play(
    environment: &mut impl Environment,
    brains: &mut [ActorCritic],
    settings: &Settings,
    random: &mut Random,
) -> Vec<Vec<Lesson>> {
    let (agents, count) = (environment.observations().len(), brains.len());
    let lists = |count: usize| -> Vec<Vec<Lesson>> { (0..count).map(|_| Vec::new()).collect() };
    let (mut open, mut closed) = (lists(agents), lists(count));
    for step in 1..=settings.horizon {
        let seen = environment.observations().to_vec();
        let choose = |(agent, seen): (usize, &Vec<f32>)| brains[agent % count].sample(seen, random);
        let choices: Vec<Choice> = seen.iter().enumerate().map(choose).collect();
        let (rewards, ending) =
            environment.step(&Vec::from_iter(choices.iter().map(|it| it.action)));
        for (agent, observation) in seen.into_iter().enumerate() {
            let (choice, reward) = (choices[agent], rewards[agent]);
            open[agent].push(Lesson { observation, choice, reward, advantage: 0.0, value: 0.0 });
        }
        if ending.is_some() || step == settings.horizon {
            for (agent, lessons) in open.iter_mut().enumerate() {
                let next =
                    (ending != Some(Ending::Terminal)).then(|| &environment.observations()[agent]);
                judge(lessons, next, &mut brains[agent % count], settings);
                closed[agent % count].append(lessons);
            }
        }
        if ending.is_some() {
            environment.reset();
        }
    }
    closed
}

/// `next` is what the agent saw after its last step, unless nothing could follow that.
fn judge(
    lessons: &mut [Lesson],
    next: Option<&Vec<f32>>,
    brain: &mut ActorCritic,
    settings: &Settings,
) {
    let seen = lessons.iter().map(|it| &it.observation).chain(next);
    let mut values = brain.values(&Vec::from_iter(seen.map(Vec::as_slice))).to_vec();
    values.resize(lessons.len() + 1, 0.0);
    let scale = LARGEST_VALUE * (1.0 - settings.discount);
    let rewards: Vec<f32> = lessons.iter().map(|it| it.reward * scale).collect();
    for ((lesson, advantage), value) in
        lessons.iter_mut().zip(advantages(&rewards, &values, settings)).zip(values)
    {
        (lesson.advantage, lesson.value) = (advantage, value + advantage);
    }
}
