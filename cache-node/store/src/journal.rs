//! Collects a partition's effects while it is locked, so that they are published in one piece.

use std::sync::Arc;

use crate::{Effect, Item, Name, Recipe};

const PUBLISH_AT_BYTES: usize = 16 << 10;

/// Receives every change to a store, in the order in which each key saw them.
pub trait Subscriber: Send + Sync {
    /// The parts, end to end, are whole encoded effects. A partition is locked during the call.
    fn publish(&self, parts: [&[u8]; 2]);
}

#[derive(Default)]
pub struct Journal {
    pub subscriber: Option<Arc<dyn Subscriber>>,
    pending: Vec<u8>,
    /// Of the rope that is being edited.
    pub splices: Vec<u8>,
}

impl Journal {
    #[inline(always)]
    pub fn record(&mut self, effect: Effect) {
        if self.subscriber.is_none() {
            return;
        }
        effect.encode_up_to_value(&mut self.pending);
        if self.pending.len() + effect.value().len() < PUBLISH_AT_BYTES {
            self.pending.extend_from_slice(effect.value());
        } else {
            self.publish(effect.value());
        }
    }

    #[inline(always)]
    pub fn record_put(&mut self, name: Name, item: Item) {
        match item {
            Item { value, expiry, label, rope: None } => {
                self.record(Effect::Put { name, value, expiry, label });
            }
            _ if self.subscriber.is_some() => self.record_rope(Recipe::new(name, item)),
            _ => {}
        }
    }

    #[inline(never)]
    fn record_rope(&mut self, mut recipe: Recipe) {
        while let Some(effect) = recipe.next_effect() {
            self.record(effect);
        }
    }

    #[inline]
    pub fn publish_pending(&mut self) {
        if !self.pending.is_empty() {
            self.publish(&[]);
        }
    }

    fn publish(&mut self, tail: &[u8]) {
        if let Some(subscriber) = &self.subscriber {
            subscriber.publish([&self.pending, tail]);
        }
        self.pending.clear();
    }
}
