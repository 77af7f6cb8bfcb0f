import "./controls.js";
import "./charts.js";
import "./keyboard.js";
import "./live.js";
import "./outline.js";
import "./upload.js";
