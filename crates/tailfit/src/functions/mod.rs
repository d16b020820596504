//! `tailfit functions`: a pool of CPU that serverless functions share.

pub mod init;
mod load;
pub mod openwhisk;
pub mod replay;
mod result;
pub mod train;
