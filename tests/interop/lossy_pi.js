// The example extension, in a pi that silently drops the first message that it is given.

import xfer from "../../cli/pi/index.ts";

export default function (pi) {
  let offers = 0;
  const sendMessage = (...args) => {
    if (++offers > 1) pi.sendMessage(...args);
  };
  xfer({ ...pi, sendMessage });
}
