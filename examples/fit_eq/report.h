#pragma once

#include <filesystem>

#include "equaliser.h"

void write_loss_csv(const std::filesystem::path& path, const std::vector<double>& losses);

/// The frequency response of the whole equaliser and of each band.
void draw_response(std::ostream& page, const Equaliser& equaliser);
