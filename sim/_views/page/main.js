// Starts the page.

// Back and reload return to the same view, unless the file has since been written with other runs.
let saving;
function remember() {
  clearTimeout(saving);
  saving = setTimeout(save, 200); // browsers limit how often history may change
}
const save = () => history.replaceState({ checksum: data.checksum, view: { ...view, pointer: null } }, "");

if (!inFrame) {
  if (history.state?.checksum === data.checksum) Object.assign(view, history.state.view);
  painters.push(remember);
  addEventListener("beforeunload", save);
}
// What can change the room for the lanes comes before the chart, and what depends on their places after it.
painters.push(
  showControls,
  showNotes,
  showLegend,
  showPinned,
  showSource,
  drawChart,
  showStatus,
  showTip,
  showHoveredLine,
);
setUpControls();
listen();
update();
