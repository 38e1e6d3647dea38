//! prost's codec, with buffers sized for streams of documents.

use std::marker::PhantomData;

use prost::{Message, Name, bytes::BufMut};
use tonic::{
    Status,
    codec::{BufferSettings, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use crate::decode;

/// Most calls are small, and most subscribers idle.
const FIRST_BYTES: usize = 512;
/// Messages that are ready together go out as one frame, and so one write, up to this size.
const FRAME_BYTES: usize = 128 << 10;
/// A buffer that grew one document at a time would copy each of them again and again.
const GROWTH_MESSAGES: usize = 32;

fn settings() -> BufferSettings {
    BufferSettings::new(FIRST_BYTES, FRAME_BYTES)
}

/// Encodes `T` and decodes `U`.
#[derive(Debug)]
pub struct Codec<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for Codec<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + 'static, U: Name + Default + 'static> tonic::codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<T: Message, U> Encoder for Codec<T, U> {
    type Item = T;
    type Error = Status;

    fn encode(&mut self, message: T, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        let bytes = message.encoded_len();
        if buffer.chunk_mut().len() < bytes {
            buffer.reserve(bytes + (bytes * GROWTH_MESSAGES).min(FRAME_BYTES));
        }
        message.encode_raw(buffer);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        settings()
    }
}

impl<T, U: Name + Default> Decoder for Codec<T, U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        decode(buffer).map(Some)
    }

    fn buffer_settings(&self) -> BufferSettings {
        settings()
    }
}
