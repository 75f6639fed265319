"use strict";
suggestEntities($("head"));
suggestEntities($("tail"));
$("head").form.addEventListener("submit", () => ($("asking").hidden = false));
addEventListener("pageshow", () => ($("asking").hidden = true));
