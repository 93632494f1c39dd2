//! Rules for model messages.
