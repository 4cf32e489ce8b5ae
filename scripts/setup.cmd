@echo off
rem Makes .venv with simstudy and the pinned development set, unless it is up to date.
setlocal
if not defined PYTHON (where /q py && set "PYTHON=py" || set "PYTHON=python")
"%PYTHON%" "%~dp0environment.py" setup %*
