//! The paper's actions: one step up or down in containers, CPU or memory, or no change.

use crate::{CPU_STEP, MEMORY_STEP, Setting};

/// Each field is 1, 0 or -1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct StepAction {
    containers: i8,
    cpu: i8,
    memory: i8,
}

impl StepAction {
    /// In the order of an actor's outputs.
    pub const ALL: [Self; 7] = [
        Self::of(0, 0, 0),
        Self::of(1, 0, 0),
        Self::of(-1, 0, 0),
        Self::of(0, 1, 0),
        Self::of(0, -1, 0),
        Self::of(0, 0, 1),
        Self::of(0, 0, -1),
    ];

    const fn of(containers: i8, cpu: i8, memory: i8) -> Self {
        Self { containers, cpu, memory }
    }

    /// The sign of the change in containers, and of the change in their size.
    pub fn direction(self) -> [i8; 2] {
        [self.containers, self.vertical()]
    }

    fn vertical(self) -> i8 {
        self.cpu + self.memory
    }

    pub fn undoes(self, last: Self) -> bool {
        self != last && self == Self::of(-last.containers, -last.cpu, -last.memory)
    }

    /// `None` if the action removes or resizes a container, and the function has none.
    pub fn apply(self, setting: Setting) -> Option<Setting> {
        let moved = Setting {
            containers: setting.containers.checked_add_signed(self.containers.into())?,
            cpu: setting.cpu + CPU_STEP * self.cpu.into(),
            memory: setting.memory + MEMORY_STEP * self.memory.into(),
            ..setting
        };
        (setting.containers > 0 || self.vertical() == 0).then_some(moved)
    }
}
