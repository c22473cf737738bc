//! A sketch of replication and of moves: each read gets all of the source's values as they are.

use rand::RngExt;
use ringcache_control::admin::Import;
use ringcache_control::duty::{Duty, Intake};
use ringcache_control::{BootId, Epoch, SlotSet};

use crate::clients::{KEYS, Values, slot_of};
use crate::process::Process;
use crate::world::{Host, Millis, World, pod_at};

#[derive(Clone, Copy)]
pub struct Stream {
    pub values: Values,
    pub offset: u64,
    pub imported: Epoch,
    pub has_ended: bool,
}

#[derive(Clone, Copy)]
pub struct Copied {
    pub source: BootId,
    /// `None` during the full sync.
    pub offset: Option<u64>,
    pub heard: Millis,
    pub connected: bool,
    pub has_ended: bool,
}

impl Process {
    pub fn stream(&self) -> Stream {
        let (values, offset, imported) = (self.values, self.offset, self.change.imported);
        Stream { values, offset, imported, has_ended: false }
    }

    fn overwrite(&mut self, slots: &SlotSet, values: Values) {
        let before = self.values;
        for key in (0..KEYS).filter(|&key| slots.contains(slot_of(key).number())) {
            self.values[key] = values[key];
        }
        self.offset += u64::from(self.values != before);
    }
}

impl World {
    pub fn replicate(&mut self, boot: BootId) {
        let duty @ Duty::Follow { source, .. } = self.processes[&boot].duty else { return };
        let read =
            |it: &Process| it.sealed.or(matches!(it.duty, Duty::Serve { .. }).then(|| it.stream()));
        self.read(boot, source, read, move |world, stream| {
            if world.processes[&boot].duty == duty {
                world.apply(boot, source, stream);
            }
        });
    }

    pub fn import(&mut self, boot: BootId) {
        let Process { duty, intake: Some(intake), .. } = &self.processes[&boot] else { return };
        let (duty, intake, id) = (*duty, intake.clone(), intake.id);
        let Some(source) = intake.source else {
            let nothing = Stream { values: [None; KEYS], offset: 0, imported: id, has_ended: true };
            return self.take_in(boot, &intake, nothing);
        };
        let read = move |it: &Process| {
            let export = it.duty.export(it.acted_on.as_ref()?).filter(|export| export.id == id)?;
            Some(Stream { has_ended: export.is_committed(), ..it.stream() })
        };
        self.read(boot, source, read, move |world, stream| {
            let process = world.process(boot);
            if process.duty == duty && process.intake.as_ref() == Some(&intake) {
                process.change.import = None;
                stream.into_iter().for_each(|stream| world.take_in(boot, &intake, stream));
            }
        });
    }

    /// Late, so that old values lie about for as long as can be.
    pub fn sweep(&mut self, boot: BootId) {
        let is_due = self.rng.random_ratio(1, 30);
        let process = self.process(boot);
        if let Some(topology) = process.acted_on.as_ref().filter(|_| is_due) {
            process.overwrite(&process.duty.strays(topology), [None; KEYS]);
        }
    }

    fn read(
        &mut self,
        boot: BootId,
        source: BootId,
        read: impl FnOnce(&Process) -> Option<Stream> + 'static,
        then: impl FnOnce(&mut Self, Option<Stream>) + 'static,
    ) {
        let Process { pod, acted_on, .. } = &self.processes[&boot];
        let Some(member) = acted_on.iter().flat_map(|it| it.members()).find(|it| it.boot == source)
        else {
            return;
        };
        let serve = move |world: &mut Self, there| {
            read(&world.processes[&there]).filter(|_| there == source)
        };
        self.call(Host::Pod(*pod), pod_at(member.peer), serve, move |world, stream| {
            world.within(boot, move |world| then(world, stream.flatten()));
        });
    }

    fn take_in(&mut self, boot: BootId, intake: &Intake, stream: Stream) {
        let process = self.process(boot);
        process.overwrite(&intake.slots, stream.values);
        if stream.has_ended {
            process.change.imported = intake.id;
            process.offset += 1;
            return self.act(boot);
        }
        let offset = process.offset.saturating_sub(8);
        process.change.import =
            intake.source.map(|source| Import { id: intake.id, source, offset });
    }

    fn apply(&mut self, boot: BootId, source: BootId, stream: Option<Stream>) {
        let (heard, sync_ends) = (self.now, self.rng.random_bool(0.4));
        let process = self.process(boot);
        let copy = process.copy.filter(|copy| copy.source == source);
        // A stream that has ended is only resumed.
        let is_whole = copy.is_some_and(|copy| copy.offset.is_some());
        let Some(Stream { mut values, offset, imported, has_ended }) =
            stream.filter(|it| is_whole || !it.has_ended)
        else {
            return process.copy.iter_mut().for_each(|copy| copy.connected = false);
        };
        let offset = match copy {
            Some(copy) if (copy.offset, copy.has_ended) > (Some(offset), has_ended) => return,
            Some(_) if is_whole || sync_ends => Some(offset),
            _ => {
                values[KEYS / 2..].fill(None);
                None
            }
        };
        (process.values, process.change.imported) = (values, imported);
        process.change.following_ms = if is_whole { process.change.following_ms + 100 } else { 0 };
        process.copy = Some(Copied { source, offset, heard, connected: !has_ended, has_ended });
        if has_ended {
            self.act(boot);
        }
    }
}
