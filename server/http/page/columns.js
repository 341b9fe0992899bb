// The columns that tables of the cache's rows choose from.

import { html } from "./dom.js";
import * as format from "./format.js";
import { clipped, gainTone, problemLink, stateBadges } from "./parts.js";

const figure = (name, sort, cell) => ({ name, sort, cell, kind: "number" });

export const COLUMNS = {
  problem: { name: "Problem", sort: "key", cell: problemLink },
  device: { name: "Device", cell: (row) => clipped(row.model) },
  kernel: { name: "Kernel", cell: (row) => html("span", { title: row.config }, row.kernel) },
  time: figure("Time", "time", (row) => format.time(row.time_us)),
  vendor: figure("Vendor", "vendor_time", (row) => format.time(row.vendor_time_us)),
  gain: figure("Gain", "gain",
    (row) => html(`span.${gainTone(row.gain)}`, {}, format.gain(row.gain))),
  speed: figure("Speed", "speed", (row) => format.speed(row.flops_per_s)),
  launches: figure("Launches", "launches", (row) => format.count(row.launches)),
  tuned: figure("Tuned", "tuned_at", (row) => format.ago(row.tuned_at_s)),
  state: { name: "State", kind: "badges", cell: (row) => stateBadges(row.states) },
};
