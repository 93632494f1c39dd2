//! `reset-step`, which takes back the last step.
//!
//! In a browser it takes back every part of that step. In a reply with several producers, one of them may take
//! back only what it wrote itself, so each part remembers its author.

use foldhash::HashMap;

use super::part::Part;
use super::{Assembler, is_step_start};
use crate::Result;
use crate::chunk::{Chunk, ChunkType};
use crate::schema::message::is_tool;
use crate::stream::Producer;

/// A part that a browser must be sent again after a `reset-step`.
pub struct Survivor {
    pub json: String,
    /// The id under which its text is still being written.
    pub open_id: Option<String>,
}

impl Assembler {
    /// Applies a chunk of the first of these authors. A reset takes back the parts of them all.
    pub fn add_by(&mut self, authors: &[Producer], chunk: &Chunk<'_>) -> Result<()> {
        self.author = authors.first().copied().unwrap_or_default();
        match self.shared_step(authors, chunk) {
            Some(start) => self.take_back(start, authors),
            None => drop(self.add(chunk)?),
        }
        Ok(())
    }

    pub(super) fn reset_step(&mut self) -> bool {
        (self.open_text, self.open_reasoning, self.inputs) = Default::default();
        !self.remove_from(self.step).is_empty()
    }

    /// Where these authors' last step begins, if the chunk is a reset that would touch another's parts.
    pub fn shared_step(&self, authors: &[Producer], chunk: &Chunk<'_>) -> Option<usize> {
        if chunk.kind() != ChunkType::ResetStep {
            return None;
        }
        let is_own = |part: &Part| authors.contains(&part.author);
        let start = self.parts.iter().rposition(|part| is_own(part) && is_step_start(part))? + 1;
        let is_shared = !self.parts[start..].iter().all(is_own) || self.others_write_before(start, authors);
        is_shared.then_some(start)
    }

    /// The others' parts in a shared step; `None` if no chunks can bring a browser to those.
    ///
    /// It cannot go back beyond the last step, or go on with a part that was open before that. And a call that
    /// is sent again may run again.
    pub fn survivors(&self, start: usize, authors: &[Producer]) -> Option<Vec<Survivor>> {
        if start != self.step || self.others_write_before(start, authors) {
            return None;
        }
        let others = (start..self.parts.len()).filter(|&at| !authors.contains(&self.parts[at].author));
        let survivor = |position: usize| {
            let is_call = self.parts[position].read("type", |kind| is_tool(&kind.str()));
            let open_id = self.open_ids().find(|&(_, &at)| at == position).map(|(id, _)| id.clone());
            (!is_call).then(|| Survivor { json: self.part(position), open_id })
        };
        others.map(survivor).collect()
    }

    fn take_back(&mut self, start: usize, authors: &[Producer]) {
        let mut inputs = std::mem::take(&mut self.inputs);
        inputs.retain(|id, input| is_other(input.author(), authors) && self.awaits_input(id));
        self.inputs = inputs;
        for open in [&mut self.open_text, &mut self.open_reasoning] {
            open.retain(|_, at| is_other(self.parts[*at].author, authors));
        }
        self.latest_text = None;
        self.step = start;
        let mut moved = HashMap::default();
        for (position, part) in (start..).zip(self.remove_from(start)) {
            if !authors.contains(&part.author) {
                moved.insert(position, self.place(part));
            }
        }
        for position in self.open_text.values_mut().chain(self.open_reasoning.values_mut()) {
            *position = moved.get(position).copied().unwrap_or(*position);
        }
    }

    fn open_ids(&self) -> impl Iterator<Item = (&String, &usize)> {
        self.open_text.iter().chain(&self.open_reasoning)
    }

    /// Whether another author's part before this position may still get deltas.
    fn others_write_before(&self, position: usize, authors: &[Producer]) -> bool {
        self.open_ids().any(|(_, &at)| at < position && is_other(self.parts[at].author, authors))
            || self
                .inputs
                .iter()
                .any(|(id, input)| is_other(input.author(), authors) && self.awaits_input(id))
    }

    fn remove_from(&mut self, start: usize) -> Vec<Part> {
        self.clock += 1;
        let removed = self.parts.split_off(start);
        for (position, part) in (start..start + removed.len()).zip(&removed).rev() {
            self.each_index(part, |index, id| index.remove(&id, position));
        }
        removed
    }
}

/// The unfinished inputs of a continued message are nobody's.
fn is_other(author: Producer, authors: &[Producer]) -> bool {
    author != Producer::default() && !authors.contains(&author)
}
