// `xfer setup` puts the command's full path here.
export const PROGRAM = "xfer";
