// The incident list's filter form. Its values are the parameters of the route.
import { createElement, renderIfChanged } from "streamseg/dom.js";
import { INFORMATIONAL_CONDITIONS } from "streamseg/format.js";
import { TAMPERING_CONDITIONS } from "streamseg/incident-row.js";

const ALL_FAULTS = "*faults"; // `*` cannot occur in a condition's name
const CONDITIONS = [...INFORMATIONAL_CONDITIONS, ...TAMPERING_CONDITIONS, "black", "frozen", "bars", "silence"];

/** Convert Unix seconds to the value of a `datetime-local` input, or to "" if they are invalid. */
function formatInputTime(unixTime) {
  const date = new Date(parseFloat(unixTime) * 1000);
  return new Date(date - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16) ?? "";
}

function setOptions(select, fixedOptions, names, selectedValue) {
  if (select === document.activeElement) return; // replacing the options would close the open menu
  const options = new Map(fixedOptions);
  for (const name of [...names, selectedValue]) if (!options.has(name)) options.set(name, name);
  renderIfChanged(select, [...options], () =>
    [...options].map(([value, text]) => new Option(text, value, false, value === selectedValue)),
  );
}

export class IncidentFilters {
  #values;
  #conditions = new Set(CONDITIONS);
  #controls = {
    stream: createElement("select", { ariaLabel: "Camera" }),
    condition: createElement("select", { ariaLabel: "Kind" }),
    since: createElement("input", { ariaLabel: "From", type: "datetime-local" }),
    until: createElement("input", { ariaLabel: "To", type: "datetime-local" }),
  };

  constructor(parameters, onChange) {
    this.#values = new URLSearchParams([...parameters].filter(([key]) => Object.hasOwn(this.#controls, key)));
    const labels = Object.entries(this.#controls).map(([key, control]) => {
      const isTime = control.type === "datetime-local";
      if (isTime) control.value = formatInputTime(parameters.get(key));
      control.onchange = () => {
        // `until` includes the whole selected minute.
        const value = isTime ? Date.parse(control.value) / 1000 + (key === "until" ? 59.999 : 0) : control.value;
        if (value) this.#values.set(key, value);
        else this.#values.delete(key);
        onChange();
      };
      return createElement("label", {}, control.ariaLabel, control);
    });
    this.node = createElement("div.incident-filters", {}, ...labels);
  }

  get routeQuery() {
    return this.#values.toString();
  }

  /** Return the parameters for `api/incidents`. */
  buildApiQuery(extraParameters) {
    const query = new URLSearchParams([...this.#values, ...Object.entries(extraParameters)]);
    if (query.get("condition") === ALL_FAULTS) {
      query.delete("condition");
      for (const condition of INFORMATIONAL_CONDITIONS) query.append("exclude_condition", condition);
    }
    return query;
  }

  /** Offer `streamNames`, and the conditions of `incidents`, which may be a plugin's. */
  updateOptions(streamNames, incidents) {
    for (const { condition } of incidents) this.#conditions.add(condition);
    const { stream, condition } = this.#controls;
    setOptions(stream, [["", "All cameras"]], streamNames, this.#values.get("stream") ?? "");
    const groups = [
      ["", "All kinds"],
      [ALL_FAULTS, "All faults"],
    ];
    setOptions(condition, groups, this.#conditions, this.#values.get("condition") ?? "");
  }
}
