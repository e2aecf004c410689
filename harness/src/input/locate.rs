//! Finds the line of a value in YAML text.

use serde_saphyr::granit_parser::{Event, Parser};

enum Frame {
    /// The key whose value comes next, if one was read.
    Map(Option<String>),
    List(usize),
}

impl Frame {
    fn is_at(&self, segment: &str) -> bool {
        match self {
            Self::Map(key) => key.as_deref() == Some(segment),
            Self::List(index) => segment.parse() == Ok(*index),
        }
    }
}

/// The line of the value at `path`, or of its nearest ancestor that is written out.
pub fn line(text: &str, document: usize, path: &[String]) -> Option<usize> {
    let mut frames = Vec::new();
    let mut documents = 0;
    let mut best: Option<(usize, usize)> = None;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let mut is_key = false;
        match &event {
            Event::DocumentStart { .. } if documents > document => break,
            Event::DocumentStart { .. } => documents += 1,
            Event::Scalar { value, .. } if matches!(frames.last(), Some(Frame::Map(None))) => {
                frames.pop();
                frames.push(Frame::Map(Some(value.to_string())));
                is_key = true;
            }
            _ => {}
        }
        let opened = match event {
            Event::MappingStart { .. } => Some(Frame::Map(None)),
            Event::SequenceStart { .. } => Some(Frame::List(0)),
            Event::Scalar { .. } | Event::Alias { .. } => None,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                frames.pop();
                advance(&mut frames);
                continue;
            }
            _ => continue,
        };
        let is_on_path = frames.len() <= path.len() && frames.iter().zip(path).all(|(frame, key)| frame.is_at(key));
        if documents == document + 1 && is_on_path && best.is_none_or(|(depth, _)| depth < frames.len()) {
            best = Some((frames.len(), span.start.line()));
        }
        match opened {
            Some(frame) => frames.push(frame),
            None if !is_key => advance(&mut frames),
            None => {}
        }
    }
    best.map(|(_, line)| line)
}

/// Moves past a value that has ended.
fn advance(frames: &mut [Frame]) {
    match frames.last_mut() {
        Some(Frame::Map(key)) => *key = None,
        Some(Frame::List(index)) => *index += 1,
        None => {}
    }
}
